from rematviz.cli import main

main()
