"""Carries out `check`: tries each part that this machine is set up for, and names each fix."""
