"""Fuzz the parsers with atheris, one after another.

An input that breaks a target is printed as a row for that target's SEEDS, where the default
tests will run it from then on. What the fuzzer learns is kept in build/fuzz for the next run.
"""

import argparse
import io
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import atheris

TESTS = Path(__file__).resolve().parents[1]
KEPT = TESTS.parent / "build" / "fuzz"
# Divides one input into the arguments of a target's `check`. No UTF-8 text has this byte.
SEPARATOR = b"\xfe"
LIMITS = ["-max_len=8192", "-timeout=10", "-rss_limit_mb=1024"]

sys.path.insert(1, str(TESTS))

# atheris names each module on stderr as it goes.
with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["mcpflask", "targets"]):
    from targets import TARGETS


def fuzz(name, seconds):
    target, folder = TARGETS[name], KEPT / name
    count = len(target.SEEDS[0])

    def run_one(data):
        arguments = (*data.split(SEPARATOR, count - 1), *[b""] * count)[:count]
        try:
            target.check(*arguments)
        except Exception:
            print(f"Add to SEEDS in tests/fuzz/targets/{name}.py: {arguments!r},", flush=True)
            raise

    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (folder / "corpus" / f"seed-{number}").write_bytes(SEPARATOR.join(seed))
    # libFuzzer takes no word of more than 64 bytes.
    words = ("".join(f"\\x{byte:02x}" for byte in word[:64]) for word in [*target.WORDS, SEPARATOR])
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    options = [f"-max_total_time={seconds}", f"-dict={folder}/words", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *options, *LIMITS], run_one)
    atheris.Fuzz()


def survives(name, seconds):
    """In a process of its own, because libFuzzer ends the one that it runs in."""
    command = [sys.executable, __file__, name, f"--seconds={seconds}", "--here"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    log = done.stdout.decode(errors="replace").splitlines()
    shown = log[-40:] if done.returncode else log[-1:]
    print(f"{name}: {'FAILED' if done.returncode else 'passed'}.", "\n".join(shown), flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=30, help="for each target (default: 30)")
    parser.add_argument("--here", action="store_true", help="one target, with libFuzzer's own log")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"No target is named {unknown.pop()}. Choose from {', '.join(TARGETS)}.")
    if options.here and len(options.targets) != 1:
        parser.error("--here takes exactly one target.")
    if options.here:
        fuzz(options.targets[0], options.seconds)
    outcomes = [survives(name, options.seconds) for name in options.targets or TARGETS]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
