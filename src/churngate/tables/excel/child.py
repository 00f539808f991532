"""A script that reads a workbook from its input, and writes some sheets' rows as a pickle.

calamine ends the whole process where it cannot get memory, so it has a process of its own. For a quick start, this
file imports nothing of churngate's.
"""

import pickle
import sys
from io import BytesIO

from python_calamine import CalamineWorkbook


def cap_memory(most_bytes: int) -> None:
    """Fail before the machine's memory is gone, and leave no core file. Only Linux enforces this."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes if soft < 0 else min(soft, most_bytes), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main() -> None:
    most_bytes, *names = sys.argv[1:]
    cap_memory(int(most_bytes))
    book = CalamineWorkbook.from_filelike(BytesIO(sys.stdin.buffer.read()))
    sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names or book.sheet_names}
    pickler = pickle.Pickler(sys.stdout.buffer)
    # No object comes twice, so remembering each would only cost memory.
    pickler.fast = True
    pickler.dump(sheets)


if __name__ == "__main__":
    main()
