from cafleet.cli.main import main

main()
