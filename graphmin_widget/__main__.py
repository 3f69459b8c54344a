from graphmin_widget.cli import main

main()
