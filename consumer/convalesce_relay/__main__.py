from convalesce_relay.cli import main

main()
