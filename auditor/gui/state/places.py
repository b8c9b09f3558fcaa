"""The steps of an audit, in order."""

from typing import Literal

Place = Literal["start", "guide", "data", "roles", "plugins", "results"]

STEPS: dict[Place, str] = {
    "start": "Start",
    "guide": "Your question",
    "data": "1  Data",
    "roles": "2  Roles",
    "plugins": "3  Methods and checks",
    "results": "4  Results",
}
