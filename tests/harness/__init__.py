"""What the Python tests share."""
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LIFEGUARD_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "lifeguard"
