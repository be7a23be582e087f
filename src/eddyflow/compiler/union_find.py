"""Disjoint sets."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

Member = TypeVar("Member", bound=Hashable)


class UnionFind(Generic[Member]):
    def __init__(self) -> None:
        self._parents: dict[Member, Member] = {}

    def members(self) -> list[Member]:
        return list(self._parents)

    def find(self, member: Member) -> Member:
        """The member that stands for this one's set."""
        while (parent := self._parents.setdefault(member, member)) != member:
            self._parents[member] = self._parents[parent]
            member = self._parents[member]
        return member

    def union(self, a: Member, b: Member) -> None:
        self._parents[self.find(a)] = self.find(b)
