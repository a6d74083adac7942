"""The studio: `python app.py [MODEL...]`. A Hugging Face Space starts here too."""

import sys

from trgan.cli import main
from trgan.utils.startup import initialize_zero_gpu

if __name__ == "__main__":
    initialize_zero_gpu()
    sys.exit(main(["app", *(f"--model={model}" for model in sys.argv[1:])]))
