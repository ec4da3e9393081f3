"""`compute_metrics` in the Hugging Face Trainer."""

import pytest
from helpers import approx_equal

import streammetrics as sm

torch = pytest.importorskip("torch")


def test_trainer_reports_perplexity_and_accuracy(tmp_path):
    transformers = pytest.importorskip("transformers")
    from streammetrics.integrations.transformers import compute_metrics

    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(
            vocab_size=90,
            n_positions=16,
            n_embd=8,
            n_layer=1,
            n_head=1,
            bos_token_id=0,
            eos_token_id=0,
        )
    ).eval()
    ids = torch.randint(1, 90, (21, 12))
    labels = ids.masked_fill(torch.arange(12) > torch.randint(3, 12, (21, 1)), -100)

    def mask_first_token(logits, _=None):
        return (logits[0] if isinstance(logits, tuple) else logits).index_fill(
            -1, torch.tensor(0), -torch.inf
        )

    metrics = sm.Metrics(["accuracy", "perplexity"], from_logits=True, ignore_index=-100)
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(
            tmp_path, batch_eval_metrics=True, report_to=[], use_cpu=True, disable_tqdm=True
        ),
        eval_dataset=[{"input_ids": i, "labels": y} for i, y in zip(ids, labels)],
        compute_metrics=compute_metrics(metrics, shift=True),
        preprocess_logits_for_metrics=mask_first_token,
    )
    logits, y_true = (
        mask_first_token(model(ids).logits).detach()[:, :-1].double().flatten(0, 1),
        labels[:, 1:].flatten(),
    )
    for logs in (trainer.evaluate(), trainer.evaluate()):
        assert logs["eval_perplexity"] == approx_equal(
            torch.nn.functional.cross_entropy(logits, y_true).exp().item(), 1e-6
        )
        assert logs["eval_accuracy"] == approx_equal(
            (logits.argmax(1) == y_true)[y_true >= 0].double().mean().item()
        )
