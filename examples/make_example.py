"""Write the synthetic example: ratings.csv, films.csv and tags.csv. No film or person is real.

Each user likes one genre and, within it, one series most. Titles reveal both, so a reader can
judge whether a list is plausible.
"""

import csv
import random
from pathlib import Path

SERIES = {
    "Sci-Fi": ("Starship Meridian", "Robot Uprising", "Colony on Mars"),
    "Romance": ("Summer in Paris", "Love Letters", "The Wedding Baker"),
    "Horror": ("The Haunted Manor", "Night of the Vampire", "Zombie Harbour"),
    "Western": ("The Lone Sheriff", "Gold Rush Canyon", "Outlaw Trail"),
    "Animation": ("Penguin Pals", "The Little Dragon", "Toybox Adventures"),
    "Crime": ("Inspector Finch", "The Diamond Heist", "Mob City"),
}
EPISODES = ("", " II", " III", " IV", ": Origins", ": The Finale")
TAGS = {
    "Sci-Fi": ("space", "future", "robots"),
    "Romance": ("love", "date night", "sweet"),
    "Horror": ("scary", "dark", "gore"),
    "Western": ("cowboys", "desert", "duel"),
    "Animation": ("kids", "funny", "family"),
    "Crime": ("twist", "detective", "noir"),
}
USER_COUNT = 300
START_TIMESTAMP, SECONDS_PER_YEAR = 1_700_000_000, 365 * 86400


def write_csv(path: Path, header: str, rows: list[tuple[object, ...]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def main(output_directory: Path) -> None:
    draw_uniform = random.Random(1).random  # the only method that is stable across Python versions
    films = [
        (genre, series, series + episode)
        for genre, names in SERIES.items()
        for series in names
        for episode in EPISODES
    ]
    ratings: list[tuple[object, ...]] = []
    tags: list[tuple[object, ...]] = []
    for user in range(1, USER_COUNT + 1):
        favorite_genre, favorite_series, _ = films[int(draw_uniform() * len(films))]
        for film, (genre, series, _) in enumerate(films, 1):
            probability, min_rating = (
                (0.65, 4)
                if series == favorite_series
                else (0.3, 3)
                if genre == favorite_genre
                else (0.015, 1)
            )
            if draw_uniform() < probability:
                time = START_TIMESTAMP + int(draw_uniform() * SECONDS_PER_YEAR)
                ratings.append((user, film, min_rating + int(draw_uniform() * 2), time))
                if draw_uniform() < 0.15:
                    tags.append((user, film, TAGS[genre][int(draw_uniform() ** 2 * 3)], time))
    write_csv(
        output_directory / "films.csv",
        "film_id title genre",
        [(film, title, genre) for film, (genre, _, title) in enumerate(films, 1)],
    )
    write_csv(output_directory / "ratings.csv", "user_id film_id rating timestamp", ratings)
    write_csv(output_directory / "tags.csv", "user_id film_id tag timestamp", tags)


if __name__ == "__main__":
    main(Path(__file__).parent)
