from cinga.cli import main

main()
