# /// script
# requires-python = "==3.13.*"  # RecTools 0.19 requires Python < 3.14.
# dependencies = ["rectools[torch]==0.19.0", "torch==2.14.1"]
# ///
"""Benchmark RecTools' SASRec: validate on each user's second-last item, test on the last."""

import argparse
import json
from copy import deepcopy
from time import process_time

import numpy as np
import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule
from threadpoolctl import threadpool_limits

VALIDATION_INTERVAL = 2  # epochs
MAX_EPOCHS_WITHOUT_IMPROVEMENT = 10


class UnpaddedSoftmaxModule(TransformerLightningModule):
    """Compute RecTools' full softmax loss without the logits of padding positions."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        item_embeddings = self.torch_model.item_model.get_all_embeddings()
        is_target = batch["y"] != 0
        states = self.torch_model.encode_sessions(batch, item_embeddings)[is_target]
        return torch.nn.functional.cross_entropy(states @ item_embeddings.T, batch["y"][is_target])


def compute_metrics(
    model: SASRecModel, history: Dataset, expected: pd.DataFrame
) -> dict[str, float]:
    """Rank all unseen items; a user without recommendations scores 0."""
    top_items = model.recommend(expected["user_id"], history, k=10, filter_viewed=True)
    ranks = top_items.merge(expected, on=["user_id", "item_id"])["rank"]
    gain = (1 / np.log2(ranks + 1)).sum()
    return {"ndcg@10": gain / len(expected), "hit_rate@10": len(ranks) / len(expected)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", help="TSV file with the columns user, item and position")
    parser.add_argument("--sequence-length", type=int, default=50)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--learning-rate", type=float, default=0.001)
    parser.add_argument("--cpu-budget", type=float, default=1500, help="seconds, with validation")
    args = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    events = pd.read_csv(args.events, sep="\t", dtype={"user": str, "item": str}, na_filter=False)
    events = events.rename(columns={"user": "user_id", "item": "item_id"})
    events = events.assign(weight=1.0, datetime=pd.to_datetime(events["position"], unit="s"))
    age = events.groupby("user_id")["position"].transform("max") - events["position"]
    train = Dataset.construct(events[age > 1])
    model = SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        dropout_rate=args.dropout,
        session_max_len=args.sequence_length,
        batch_size=args.batch_size,
        lr=args.learning_rate,
        lightning_module_type=UnpaddedSoftmaxModule,
    )
    epoch = best_epoch = 0
    best_ndcg, training_seconds, converged, start = -1.0, 0.0, False, process_time()
    while not converged and (epoch == 0 or process_time() - start < args.cpu_budget):
        fit_start = process_time()
        model.fit_partial(train, VALIDATION_INTERVAL, VALIDATION_INTERVAL)
        training_seconds += process_time() - fit_start
        epoch += VALIDATION_INTERVAL
        ndcg = compute_metrics(model, train, events[age == 1])["ndcg@10"]
        if ndcg > best_ndcg:
            best_ndcg, best_epoch, best_seconds = ndcg, epoch, training_seconds
            best_state = deepcopy(model.torch_model.state_dict())
        converged = epoch - best_epoch >= MAX_EPOCHS_WITHOUT_IMPROVEMENT
    model.torch_model.load_state_dict(best_state)
    result = compute_metrics(model, Dataset.construct(events[age > 0]), events[age == 0])
    result |= {"user_count": int((age == 0).sum()), "validation_ndcg@10": best_ndcg}
    result |= {"epochs": epoch, "best_epoch": best_epoch, "converged": converged}
    result |= {"training_cpu_seconds": training_seconds, "best_epoch_cpu_seconds": best_seconds}
    print(json.dumps(result | {"total_cpu_seconds": process_time()}))


if __name__ == "__main__":
    main()
