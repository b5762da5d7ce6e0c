"""The tutorial, the links between pages, and what a terminal shows."""

import os
import pty
import re
import signal
import subprocess
import termios
from contextlib import suppress

import pytest
from brokers import Broker, free_ports
from rig import BINARY, ROOT, deltasift

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_tutorial(tmp_path):
    """Each `sh` block runs, and prints the `text` block that follows it."""
    blocks = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    script = "".join(text if kind == "sh" else "echo '<next>'\n" for kind, text in blocks)
    script = script.replace("run shop.toml", f"run shop.toml --listen 127.0.0.1:{free_ports()}")
    (tmp_path / "deltasift").symlink_to(BINARY)
    broker = Broker(tmp_path / "kafka", ["auto.create.topics.enable=true"]).wait()
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "BROKERS": broker.address, "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    shell = subprocess.Popen(
        ["bash", "-c", script], cwd=ROOT, env=env | {"SLACK_WEBHOOK": ""}, process_group=0, **pipes
    )
    try:
        said = shell.communicate(timeout=120)[0]
    finally:
        broker.stop()
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    expected = [text.strip() for kind, text in blocks if kind == "text"]
    for text, output in zip(expected, said.split("<next>")[:-1], strict=True):
        assert text in output, said
    assert not re.search("^error|not found", said, re.M), said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], anchor


def on_a_terminal(*words, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    env = {name: value for name, value in os.environ.items() if "COLOR" not in name} | {"TERM": "xterm"} | env
    process, shown = subprocess.Popen([BINARY, *words], stdout=theirs, stderr=theirs, env=env), b""
    os.close(theirs)
    with suppress(OSError):
        while more := os.read(ours, 65536):
            shown += more
    assert process.wait() == 0, shown
    return shown.decode()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_bounded_run_shows_a_bar_on_a_terminal_and_no_color_is_respected(rig, no_color):
    rig.send(3000)
    slowly = {"FAILPOINTS": "sealed=sleep(500)", "NO_COLOR": no_color}
    shown = on_a_terminal("run", rig.file, "--until-end", "--listen", "127.0.0.1:0", **slowly)
    assert "3,000/3,000" in shown
    for text in (shown, on_a_terminal("status", rig.file, **slowly), on_a_terminal("--help", **slowly)):
        assert bool(re.search(r"\x1b\[[\d;]*m", text)) == (not no_color)
    rig.send(3000)
    assert "3,000/" not in rig.drain(env=slowly).stderr


def test_the_version_completions_and_an_example_for_each_command():
    assert re.fullmatch(r"deltasift \d+\.\d+\.\d+\n", deltasift("--version").stdout)
    script = (
        deltasift("completions", "bash").stdout + 'COMP_WORDS=(deltasift re) COMP_CWORD=1\n_deltasift deltasift re ""'
    )
    assert subprocess.check_output(["bash"], input=script + '\necho "${COMPREPLY[@]}"', text=True) == "replay\n"
    commands = re.findall(r"^  ([a-z-]+)  ", deltasift("--help").stdout, re.M)
    assert len(commands) > 10
    for command in set(commands) - {"help"}:
        assert f"deltasift {command}" in deltasift(command, "--help").stdout.partition("Examples:")[2]
