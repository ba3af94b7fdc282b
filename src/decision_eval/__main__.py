from decision_eval.cli import main

main()
