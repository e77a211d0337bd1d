from howdah.cli.main import run_process

if __name__ == "__main__":  # the server's workers import this module again
    run_process()
