"""Time zone data for workers, which have no files. Only a key that zoneinfo itself lists is ever opened."""

from functools import cache


@cache
def keys() -> frozenset[str]:
    import zoneinfo

    return frozenset(zoneinfo.available_timezones())


def data(key: str) -> bytes | None:
    import zoneinfo
    from importlib import resources
    from pathlib import Path

    if key not in keys():
        return None
    for folder in zoneinfo.TZPATH:
        if (file := Path(folder, key)).is_file():
            return file.read_bytes()
    return resources.files("tzdata.zoneinfo").joinpath(*key.split("/")).read_bytes()
