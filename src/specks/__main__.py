from specks.cli import main

main()
