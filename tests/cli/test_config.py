"""The arguments of a subcommand, typed or read from ``--config``."""

import pytest

from sklearn_encmmd._cli import arguments

from ..commands import compare, encmmd


@pytest.fixture
def config(tmp_path):
    def config(text, encoding="utf-8"):
        (tmp_path / "gate.toml").write_text(text, encoding)
        return "--config", str(tmp_path / "gate.toml")

    return config


def parsed(*flags):
    return vars(arguments.parse(["compare", "a", "b", *flags])) | {"config": None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_says_what_the_flags_say(config, encoding):
    text = """
        ignore = ["größe", "-x"]
        given = "region"
        alpha = 0.01
        header = [0, 2]
        no-examples = true
        json = false
        [kind]
        "a=b" = "text"
    """
    typed = "--ignore größe --ignore=-x --given region --alpha 0.01 --header 0 "
    typed += "--header 2 --no-examples --kind a=b=text"
    assert parsed(*config(text, encoding)) == parsed(*typed.split()) != parsed()


def test_the_command_line_wins(config):
    file = config('ignore = ["a"]\nalpha = 0.01\ngroups = "customer"\nseed = 3')
    typed = "--ignore", "b", "--alpha=0.05", "--independent"
    assert parsed(*typed, *file) == parsed(*typed, "--seed", "3")


def test_one_file_serves_every_subcommand(config, monkeypatch):
    def other(parser):
        parser.add_argument("--folder", required=True)

    monkeypatch.setitem(arguments._COMMANDS, "other", (other, ""))
    file = config('folder = "exports"\nseed = 3')
    assert arguments.parse(["other", *file]).folder == "exports"
    assert parsed(*file) == parsed("--seed", "3")
    assert encmmd("other", *file, "--seed=3").err.endswith("See encmmd other --help.\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tolerence = 0.1", "'tolerence', which is no flag. Did you mean 'tolerance'?"),
        ("[xyz]\nseed = 1", "'xyz', which is no flag. The keys are ['alpha', "),
        ("alpha = 5", "gate.toml, alpha: '5' is not a share"),
        ("alpha = [0.1, 0.2]", "is not one string or number"),
        ("ignore = true", "is not one string or number"),
        ('json = "no"', "json: 'no' is not true or false"),
        ('dates = "us"', "gate.toml, dates: invalid choice"),
        ('groups = "a"\nindependent = true', "not allowed with"),
        ("alpha: 0.1", "at line 1, column 6"),
    ],
)
def test_a_bad_file_is_one_line(config, text, message):
    status, out, err = compare("a", "b", *config(text))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_missing_file_or_subcommand_is_named():
    assert "cannot open no.toml" in compare("a", "b", "--config", "no.toml").err
    assert encmmd().status == encmmd("compar").status == 2
