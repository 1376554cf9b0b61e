"""Print a Markdown page's commands as one shell script.

Blocks fenced as `sh` are the commands. A comment on the line above a block changes that:
`<!-- file: NAME -->` writes the block to that file, and `<!-- not run: WHY -->` leaves it out.
"""

import re
import shlex
import sys
from pathlib import Path

BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

for mark, name, language, text in BLOCK.findall(Path(sys.argv[1]).read_text()):
    if mark == "file":
        print(f"printf %s {shlex.quote(text)} >{shlex.quote(name)}")
    elif not mark and language == "sh":
        print(text)
