from starcube.cli import main

main()
