import gzip
import json
import os
import subprocess
import sys

import pytest

from agents.replay.command import main

LOOP = {
    "id": "loop",
    "label": "runaway",
    "steps": [
        {"tool": "search", "args": {"query": f"退款 {n}"}, "result": "[]", "cost_usd": "0.25"} for n in range(10)
    ],
}
HEALTHY = {"id": 2, "label": "healthy", "steps": [{"tool": "read", "args": {"n": n}, "result": n} for n in range(10)]}


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def chat(numbers):
    calls = [{"id": f"c{n}", "function": {"name": "search", "arguments": json.dumps({"q": n})}} for n in numbers]
    results = [{"role": "tool", "tool_call_id": f"c{n}", "content": "[]"} for n in numbers]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def responses(numbers):
    calls = [{"type": "function_call", "call_id": f"c{n}", "name": "search", "arguments": f"{{{n}"} for n in numbers]
    results = [{"type": "function_call_output", "call_id": f"c{n}", "output": "[]"} for n in numbers]
    return [{"type": "reasoning", "summary": []}, *calls, *results]


def anthropic(numbers):
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "search", "input": {"q": n}} for n in numbers]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": f"c{n}",
            "content": [{"type": "text", "text": f"{n}?"}],
            "is_error": True,
        }
        for n in numbers
    ]
    return [
        {"role": "assistant", "content": [{"type": "text", "text": "Let me look."}, *calls]},
        {"role": "user", "content": results},
    ]


def conversation(style, numbers):
    return [{"role": "user", "content": "Refund?"}, *(message for n in numbers for message in style([n]))]


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options, name="runs.jsonl"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main([str(path), *options])
        printed = capsys.readouterr()
        return status, printed.out, printed.err

    return run


@pytest.fixture
def refusals(run):
    def refusals(content, *options, **name):
        status, out, err = run(content, "--json", *options, **name)
        assert (status, err) == (0, "")
        return [json.loads(line)["first_refusal"] for line in out.splitlines()]

    return refusals


def test_json_gives_one_object_a_run(run):
    first, second = map(json.loads, run(lines(LOOP, HEALTHY), "--json")[1].splitlines())
    assert first.items() >= {"id": "loop", "first_refusal": 5, "layer": "L1", "saved_usd": "1.25"}.items()
    assert second.items() >= {"id": 2, "first_refusal": None, "layer": None}.items()


def test_the_summary_names_the_run_the_reason_the_savings_and_the_rates(run):
    status, out, _ = run(lines(LOOP, HEALTHY))
    assert status == 0
    for expected in (
        "2 runs with 20 steps",
        "loop: skip at step 6 of 10",
        "returned nothing 5 times",
        "$1.25 of $2.50",
    ):
        assert expected in out
    assert out.splitlines()[-1].split("   ")[0] == "All"
    assert "0 of 1 (0.0%)" in out.splitlines()[-1]


def test_text_from_a_file_cannot_steer_the_terminal(run):
    assert "\x1b" not in run(json.dumps({**LOOP, "id": "\x1b[2J\ud800"}))[1]


def test_a_preset_or_a_policy_file_changes_the_verdict(refusals, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text('{"max_steps": 2}')
    assert refusals(lines(LOOP), "--preset", "support") == [3]
    assert refusals(lines(LOOP), "--policy", str(policy)) == [2]


def test_a_bad_policy_names_its_field(run, tmp_path, capsys):
    policy = tmp_path / "policy.json"
    policy.write_text('{"max_stepz": 2}')
    with pytest.raises(SystemExit):
        run(lines(LOOP), "--policy", str(policy))
    assert "max_stepz" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + lines(LOOP, HEALTHY).replace("\n", "\r\n"),
        "\n\n" + lines(LOOP) + "  \n" + lines(HEALTHY).strip(),
        json.dumps([LOOP, HEALTHY]),
        json.dumps([LOOP, HEALTHY], indent=2),
        "[\n" + lines(LOOP) + "," + lines(HEALTHY) + "]",
    ],
    ids=["windows", "blank-lines", "array", "indented", "array-by-lines"],
)
def test_files_as_people_save_them_give_the_same_result(refusals, content):
    assert refusals(content) == [5, None]


def test_gzip_is_read(refusals):
    assert refusals(gzip.compress(lines(LOOP, HEALTHY).encode()), name="runs.jsonl.GZ") == [5, None]


@pytest.mark.parametrize("style", [chat, responses, anthropic])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda messages: json.dumps(messages, indent=1),
        lambda messages: lines({"model": "m", "messages": messages}),
        lambda messages: lines({"input": messages}),
        lambda messages: lines(*messages),
        lambda messages: lines(*({"type": "entry", "message": message} for message in messages)),
    ],
    ids=["array", "messages", "input", "a-line-each", "wrapped"],
)
def test_message_logs_are_replayed_by_their_tool_calls(refusals, style, wrap):
    assert refusals(wrap(conversation(style, range(8)))) == [5]


@pytest.mark.parametrize("style", [chat, responses, anthropic])
def test_a_logs_turns_and_parallel_calls_are_respected(refusals, style):
    assert refusals(lines(conversation(style, range(4)) + conversation(style, range(4, 8)))) == [None]
    assert refusals(lines(style(range(8)) + style([9]))) == [8]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"id": "x", "steps": [', "not JSON"),
        (b'{"id": "x", "steps": [{"args": 1}]}', "`tool` - at `$.steps[0]`"),
        (b'{"id": "x", "steps": [{"tool": "a", "cost_usd": "-1"}]}', "amount"),
        (b'{"id": "caf\xe9"}', "not UTF-8"),
        (b'{"name": "x"}', "expected a run"),
        (b'{"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}]}', "message 1: a tool call has no name"),
        (b'{"steps": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=["cut", "field", "amount", "encoding", "shape", "message", "nesting"],
)
@pytest.mark.parametrize("line", [1, 2])
def test_a_bad_line_is_named_and_the_others_are_replayed(run, bad, cause, line):
    content = [lines(LOOP).encode(), lines(HEALTHY).encode()]
    content.insert(line - 1, bad + b"\n")
    status, out, err = run(b"".join(content), "--json")
    assert (status, len(out.splitlines())) == (1, 2)
    assert f"runs.jsonl:{line}: " in err
    assert cause in err


def test_an_error_inside_a_document_is_named_by_its_own_line(run):
    assert "runs.jsonl:4: not JSON" in run('\n{\n "id": "x",\n "steps": oops\n}')[2]


def test_a_log_of_another_style_is_refused_rather_than_passed_as_healthy(run):
    status, out, err = run(lines([{"role": "model", "parts": []}]))
    assert (status, out) == (1, "")
    assert "'model' - at `$.role`" in err


def test_a_missing_empty_or_cut_file_is_named(run, capsys):
    assert main(["nowhere.jsonl"]) == 1
    assert "nowhere.jsonl: No such file" in capsys.readouterr().err
    assert "runs.jsonl: the file is empty" in run("\n")[2]
    assert "cut.gz: Compressed file ended" in run(gzip.compress(lines(LOOP).encode())[:-20], name="cut.gz")[2]


def test_the_command_needs_no_server_data_or_django(tmp_path):
    (tmp_path / "runs.jsonl").write_text(lines(LOOP), "utf-8")
    code = (
        "import sys; from agents.replay.command import main;"
        "assert main(['runs.jsonl']) == 0 and 'django' not in sys.modules"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True, capture_output=True)
