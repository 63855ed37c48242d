from wordprobe.cli.main import main

main()
