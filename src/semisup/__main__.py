from semisup.cli.main import run

run()
