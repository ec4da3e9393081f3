"""torcheval's metrics, on a torch without TorchScript.

torcheval 0.0.7 marks some functions with `torch.jit.script`, which torch 2.16 lacks. They also run
in eager mode, so the decorator is replaced by the identity during the import.
"""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda function: function, create=True):
    from torcheval import metrics

__all__ = ["metrics"]
