"""Any text in LaTeX: how it is escaped, and what it needs to be printed."""

import re

CHINESE = re.compile("[\u3000-\u303f\u3400-\u9fff\uff00-\uffef]")
LATIN = re.compile("[\u00a0-\u017f‘’‹›–—…]")  # which LaTeX has under T1
SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "≈": r"$\approx$",
    "Δ": r"$\Delta$",
    "“": "``",
    "”": "''",
    "\n": " ",
    "\r": " ",
}


def escape(text: str) -> str:
    quoted = re.sub('"(.*?)"', r"“\1”", text)
    return re.sub("-(?=-)", "-{}", quoted.translate(str.maketrans(SPECIAL)))


def beyond_pdflatex(escaped: str) -> str:
    """The characters that pdflatex lacks. Its Chinese font has those of GB 2312 and no other."""

    def is_printed(character: str) -> bool:
        if CHINESE.match(character):
            return bool(character.encode("gb2312", "ignore"))
        return character.isascii() or bool(LATIN.match(character))

    uncommented = re.sub("(?m)^%.*", "", escaped)
    return "".join(dict.fromkeys(c for c in uncommented if not is_printed(c)))


def requirements(escaped: str) -> str:
    if lacking := beyond_pdflatex(escaped):
        return (
            rf"\usepackage{{booktabs,adjustbox}}, and XeLaTeX with fonts that have {lacking}: "
            "pdflatex cannot print that"
        )
    packages = "booktabs,adjustbox" + (",CJKutf8" if CHINESE.search(escaped) else "")
    encoding = r"\usepackage[T1]{fontenc}" if LATIN.search(escaped) else ""
    return rf"\usepackage{{{packages}}}{encoding}"
