from tosa_ref_cli.main import main

main()
