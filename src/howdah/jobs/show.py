"""A user's history beside their recommendations, computed now or read from a stored result."""

from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl

from howdah.core.errors import UnknownIdError, UsageError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, normalize_id
from howdah.core.messages import OptionRef, quote_text
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import ListOptions, ModelOptions, RecommendOptions, ShowOptions
from howdah.core.types import Id
from howdah.data.protocols import Engine
from howdah.io.result_reader import read_results
from howdah.jobs.fit import ModelSource, load_or_fit_model
from howdah.models.history_lookup import query_history
from howdah.models.model import FittedModel
from howdah.models.queries import query_recommendations


class UserReport(NamedTuple):
    user: str
    history: pl.DataFrame
    recommended: pl.DataFrame


def build_user_reports(
    engine: Engine, source: ModelSource, user: Id | None, options: ParsedOptions
) -> list[UserReport]:
    stored, first = options[ShowOptions].recommendations, options[ShowOptions].first
    if user is not None and "first" in options.given_names:
        raise UsageError(t"Give a user or {OptionRef('first')}, not both.")
    user_id = None if user is None else normalize_id(user)
    if stored is None:
        model = load_or_fit_model(engine, source, options, [options[ListOptions].mode])
        known = _get_users(model)
        users = (
            [user_id] if user_id is not None else known.texts.gather(known.argsort_ids()[:first])
        )
        histories = {user: query_history(model, user) for user in users}
        query = RecommendOptions(users=list(histories), explain=True)
        result = cast(
            pl.DataFrame, query_recommendations(model, query, options[ListOptions]).collect()
        )
        return [UserReport(u, history, _select_list(result, u)) for u, history in histories.items()]
    if set(options.get_given_names(ListOptions)) - {"n"}:
        raise UsageError(t"Rules cannot change the lists in {OptionRef('recommendations')}.")
    result = read_results(stored)
    if "n" in options.given_names:
        result = result.filter(pl.col("rank") <= options[ListOptions].n)
    if not options.get_given_names(ModelOptions):  # only the histories are needed
        options = replace(
            options, groups={**options.groups, ModelOptions: ModelOptions(model="popular")}
        )
    return _report_stored_lists(
        load_or_fit_model(engine, source, options, []), result, user_id, first
    )


def _get_users(model: FittedModel) -> IdMap:
    return next(model.histories.iterate()).users


def _report_stored_lists(
    model: FittedModel, result: pl.DataFrame, user: str | None, first: int
) -> list[UserReport]:
    """A stored result may hold users and items that the log does not."""
    known, listed = _get_users(model), result["user"].unique(maintain_order=True)
    users = listed.head(first).to_list() if user is None else [user]
    are_known = [known.get_index(text) != UNKNOWN_INDEX for text in users]
    if not any(are_known) and not (user is not None and user in listed):
        hint = known.suggest_spelling(users) or IdMap(listed).suggest_spelling(users)
        subject = "Is the result from this log? It" if user is None else "The log"
        problem = f"{subject} has no user {quote_text(''.join(users[:1]))}."
        raise UnknownIdError(problem, hint, role="user", ids=users)
    result = result.filter(pl.col("user").is_in(users))
    if catalog := model.parameters.catalog:
        titles = result["item"].replace(model.parameters.items.texts, catalog.titles)
        result = result.with_columns(title=titles)
    empty = query_history(model, known.texts[0]).clear()
    return [
        UserReport(
            text, query_history(model, text) if is_known else empty, _select_list(result, text)
        )
        for text, is_known in zip(users, are_known, strict=True)
    ]


def _select_list(result: pl.DataFrame, user: str) -> pl.DataFrame:
    rows = result.filter(pl.col("user") == pl.lit(user).cast(result["user"].dtype))
    return rows.select("rank", "item", "^title$", "score", "^because$")


def concatenate_reports(reports: list[UserReport]) -> pl.DataFrame:
    frames = (
        frame.with_columns(pl.col("item").cast(str), user=pl.lit(report.user), list=pl.lit(name))
        for report in reports
        for name, frame in (("history", report.history), ("recommended", report.recommended))
    )
    table = pl.concat(frames, how="diagonal")
    return table.select("user", "list", "item", "^value$", "score", "rank", "^title$", "^because$")
