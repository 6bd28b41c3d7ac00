from rundelta.stats.groups import Groups

__all__ = ["Groups"]
