"""Model storage: the directory format, the model card, and Hugging Face Hub transfers."""

from trgan.hub.model import PRETRAINED, HubModel, bundled, find_folder

__all__ = ["PRETRAINED", "HubModel", "bundled", "find_folder"]
