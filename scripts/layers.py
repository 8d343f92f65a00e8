"""Checks the rules of layering that the compiler cannot: `python3 -m scripts.layers`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# An offset in a file, and what is wrong there.
Faults = Iterator[tuple[int, str]]
Module = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
STRING = re.compile(r'"((?:\\.|[^"\\])*)"')


def blank(text: str) -> str:
    """Keeps offsets and line numbers as they were."""
    return re.sub(r"[^\n]", " ", text)


def end_of_item(code: str, start: int) -> int:
    """Just past the `;` or the closing brace that ends the item at `start`."""
    depth = 0
    for at in range(start, len(code)):
        depth += (code[at] in "([{") - (code[at] in ")]}")
        if depth < 0 or (depth == 0 and code[at] in ";}"):
            return at + 1
    return len(code)


def shipped_code(text: str) -> str:
    """Blanks comments, literals and the items that only tests have."""
    code = COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]), text)
    while (start := code.find("#[cfg(test)]")) >= 0:
        end = end_of_item(code, start)
        code = code[:start] + blank(code[start:end]) + code[end:]
    return code


def declared(code: str) -> list[str]:
    return re.findall(r"\bmod (\w+);", code)


def shipped_files(file: Path, module: Module = ()) -> Iterator[tuple[Path, Module, str]]:
    """Follows `mod` declarations, and so passes over the files that only tests have."""
    code = shipped_code(file.read_text())
    yield file, module, code
    folder = file.parent if file.stem in ("lib", "mod") else file.with_suffix("")
    for name in declared(code):
        flat = folder / f"{name}.rs"
        yield from shipped_files(flat if flat.exists() else folder / name / "mod.rs", (*module, name))


def paths(code: str) -> Iterator[tuple[int, Module]]:
    """Every path, with `use` groups expanded, and the offset of its last name."""
    prefixes: list[Module] = [()]
    for token in re.finditer(r"((?:\w+::)+)\{|((?:\w+::)*(?:\w+|\*))|[{}]", code):
        if token[1]:
            prefixes.append(prefixes[-1] + tuple(token[1].split("::")[:-1]))
        elif token[2]:
            yield token.end() - 1, prefixes[-1] + tuple(token[2].split("::"))
        elif token[0] == "{":
            prefixes.append(())
        else:
            prefixes.pop()


def crate_paths(code: str, module: Module) -> Iterator[tuple[int, Module]]:
    """The paths that start with `crate` or `super`, from the crate's root."""
    inline = [(m[1], m.end(), end_of_item(code, m.start())) for m in re.finditer(r"\bmod (\w+) \{", code)]
    for at, path in paths(code):
        here = module + tuple(name for name, start, end in inline if start <= at < end)
        if path[0] == "crate":
            yield at, path[1:]
        elif ups := path.count("super"):
            yield at, here[:-ups] + tuple(name for name in path if name not in ("self", "super"))


def upward_imports(code: str, module: Module, parent: Module, parent_code: str) -> Faults:
    """Paths from one child of `parent` to a child that `parent` declares later."""
    depth, order = len(parent), declared(parent_code)
    if module[:depth] != parent or module == parent:
        return
    homes = {name: name for name in order} | ({} if parent else {"log": "sys"})
    for statement in re.findall(r"\buse [^;]+;", parent_code):
        for _, path in paths(statement):
            if home := next((name for name in path if name in order), None):
                renamed = re.search(rf"\b{re.escape(path[-1])} as (\w+)", statement)
                homes.setdefault(renamed[1] if renamed else path[-1], home)
    homes["*"] = order[-1]
    own = module[depth]
    for at, path in crate_paths(code, module):
        home = homes.get(path[depth]) if path[:depth] == parent and path[depth:] else None
        if home in order[order.index(own) + 1 :]:
            yield at, f"`{own}` uses `{'::'.join(path)}`, but `{home}` is declared after it"


def bad_locks(code: str, ranks: dict[str, str]) -> Faults:
    for static in re.finditer(r"(?<!')\bstatic (?:mut )?(\w+):([^=]+)=", code):
        name, kind = static.groups()
        if re.search(r"\bMutex<", kind):
            yield static.start(), f"`{name}` is a `Mutex`, which `fork` does not freeze: use a `GlobalLock`"
        if rank := re.search(r"GlobalLock<\s*\{[\s\w:]*Rank::(\w+)", kind):
            if rank[1] in ranks:
                yield static.start(), f"`Rank::{rank[1]}` already belongs to `{ranks[rank[1]]}`"
            ranks.setdefault(rank[1], name)


def x86_calls(code: str) -> set[str]:
    lists = re.findall(r"\blegacy! \{(.*?)\}|\bUNTOUCHED\b.*?=.*?&\[(.*?)\]", code, re.DOTALL)
    return {name for pair in lists for name in re.findall(r"\w+", " ".join(pair))}


def x86_knowledge(code: str, text: str, calls: set[str]) -> Faults:
    for at, path in paths(code):
        is_call = path[-2:-1] == ("Sysno",) and path[-1] in calls
        is_number = path[-1].startswith("SYS_") and path[-1][4:] in calls
        if is_call or is_number or "iced_x86" in path or "x86_64" in path:
            yield at, f"`{'::'.join(path)}` is only for x86-64, and belongs in src/arch"
    for macro in re.finditer(r"\b(?:global_|naked_)?asm!", code):
        source = text[macro.end() : end_of_item(code, macro.end())]
        lines = [line.strip() for string in STRING.findall(source) for line in re.split(r"\\n|[\n;]", string)]
        if any(line and not line.startswith(".") for line in lines):
            yield macro.start(), "assembly instructions belong in src/arch"


def check(root: Path) -> Iterator[str]:
    runtime, hooks = (list(shipped_files(root / crate / "lib.rs")) for crate in ("src", "hooks/src"))
    modules = {module: code for _, module, code in runtime}
    calls = x86_calls(modules["arch", "x86_64", "calls"])
    if not calls:
        yield "src/arch/x86_64/calls.rs:1: cannot find the calls that only x86-64 has"
    ranks: dict[str, str] = {}
    for file, module, code in runtime + hooks:
        faults = list(bad_locks(code, ranks))
        if file.is_relative_to(root / "src"):
            for parent in ((), ("io",)):
                faults += upward_imports(code, module, parent, modules[parent])
        if not file.is_relative_to(root / "src/arch"):
            faults += x86_knowledge(code, file.read_text(), calls)
        for at, cause in sorted(faults):
            line = code.count("\n", 0, at) + 1
            yield f"{file.relative_to(root)}:{line}: {cause}"


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(__file__).parent.parent)) or None)
