"""Turns a user's Kafka and Schema Registry settings into working clients.

`client_properties` merges the variables with the `properties_file`, and has `java_properties`
translate Java's names. `settings` checks the result and builds each client's configuration, with
`msk` for Amazon's login. `errors` explains a client's failures, `versions` refuses what it is too
old for, and `registry` talks to a Schema Registry.
"""
