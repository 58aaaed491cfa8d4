"""The README and the manual: their examples run, their links lead somewhere, and their reference is the code's."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
import tomllib
import zipfile
from collections import OrderedDict
from contextlib import ExitStack, redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pytest
from distributed import LocalCluster
from matplotlib.figure import Figure

import neurosim as ns
from neurosim.cli import main
from neurosim.compiled.serial_blas import serial_blas
from neurosim.memo.table import SECTIONS
from tests.support import ROOT
from tests.support.anki import collection
from tests.support.learners import dated_log

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = r"^```(?P<language>\w*)\n(?P<code>.*?)^```$"
EXTRAS = ("sklearn", "torch")
OTHER_PROGRAMS = {
    r"pip |make (demo|test|lint)|source |\.ci/run": "it installs or tests the project",
    r"make bench|python -m benchmarks": "it is a benchmark",
    r"make figures|python (analysis|docs)/": "it is a script of the clone, not a use of the command",
    r"dask ": "it starts a server; the run that follows gets a local cluster",
}
MOST_REPLICATES = 200
LOCAL = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}


def pages(holding=""):
    found = [page for page in PAGES if holding in page.read_text("utf-8")]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def blocks(page, language):
    """Each block's code, after as many blank lines as put it on its own line numbers in a traceback."""
    text = page.read_text("utf-8")
    found = [block for block in re.finditer(FENCED, text, re.M | re.S) if block["language"] == language]
    return ["\n" * text.count("\n", 0, block.start("code")) + block["code"] for block in found]


def prose(page):
    return re.sub(FENCED, "", page.read_text("utf-8"), flags=re.M | re.S)


def obstacle(code):
    """Why an example cannot run here, if it cannot."""
    imported = re.findall(r"^(?:from|import) (\w+)", code, re.M)
    return next((f"it needs the extra {name}" for name in EXTRAS if name in imported and not find_spec(name)), None)


def examples():
    """The examples of each page together, and apart from them each one that is skipped."""
    for page in PAGES:
        codes = blocks(page, "python")
        if runnable := [code for code in codes if not obstacle(code)]:
            yield pytest.param(page, runnable, id=page.name)
        for code in filter(obstacle, codes):
            place = f"{page.name}:{len(code) - len(code.lstrip()) + 1}"
            yield pytest.param(page, [code], id=place, marks=pytest.mark.skip(reason=f"{place}: {obstacle(code)}"))


@pytest.fixture
def readers_folder(page, tmp_path, monkeypatch):
    """A scratch folder with the clone's data, and with each file that the page says to save."""
    shutil.copytree(ROOT / "analysis/data", tmp_path / "analysis/data")
    for saved in re.finditer(rf"[Ss]ave this as `(?P<name>[^`]+)`.*?{FENCED}", page.read_text("utf-8"), re.M | re.S):
        (tmp_path / saved["name"]).write_text(saved["code"], "utf-8")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with serial_blas():  # whose threads spin while they wait, in an example that trains a small model
        yield
    plt.close("all")


def small_timm():
    """Stands for the package that would download a model: four convolutions under a ResNet's names."""

    def create_model(name, pretrained):
        nn = import_module("torch").nn
        layers = {f"layer{k}": nn.Sequential(nn.Conv2d(3, 3, 2), nn.ReLU()) for k in range(1, 5)}
        return nn.Sequential(OrderedDict(layers, flatten=nn.Flatten(), fc=nn.Linear(48, 5)))

    def prepare(image):
        return import_module("torch").tensor(np.array(image.resize((8, 8)), np.float32) / 255).permute(2, 0, 1)

    data = SimpleNamespace(resolve_model_data_config=lambda model: {}, create_transform=lambda: prepare)
    return SimpleNamespace(create_model=create_model, data=data)


def small_transformers():
    """Stands likewise for GPT-2 and its tokenizer."""

    def model(name):
        from tests.support.modules import nn

        class Model(nn.Sequential):
            def forward(self, ids, attention_mask):
                return super().forward(ids)

        def named(**parts):
            return nn.Sequential(OrderedDict(parts))

        block = named(attn=named(c_proj=nn.Linear(128, 4)), mlp=named(act=nn.GELU()))
        return Model(OrderedDict(words=nn.Embedding(4, 128), transformer=named(h=nn.Sequential(block))))

    def tokenize(texts, **keys):
        ids = import_module("torch").tensor([[1, 2, 3, 1], [2, 1, 0, 0]])
        return {"input_ids": ids, "attention_mask": ids.sign()}

    makers = {"AutoModelForCausalLM": model, "AutoTokenizer": lambda name, pad_token: tokenize}
    return SimpleNamespace(**{name: SimpleNamespace(from_pretrained=make) for name, make in makers.items()})


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(("page", "codes"), list(examples()))
def test_the_python_examples_run(page, codes, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", small_timm())
    monkeypatch.setitem(sys.modules, "transformers", small_transformers())
    namespace = {"__name__": "__main__"}
    for code in codes:
        exec(compile(code.replace("Client()", f"Client(**{LOCAL})"), page, "exec"), namespace)


def commands(page):
    """Each command in a page's order, with the output that a console block shows for it, or else None."""
    text = page.read_text("utf-8")
    for block in re.finditer(FENCED, text, re.M | re.S):
        code = block["code"].replace("\\\n", " ")
        if block["language"] == "console":
            yield from (tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", code, flags=re.M)[1:])
        elif block["language"] in ("sh", "bash", "shell"):
            yield from ((line, None) for line in code.splitlines() if shlex.split(line, comments=True))
        elif block["language"] in ("", "text"):
            yield from ((line, None) for line in code.splitlines() if line.startswith("neurosim "))


def excuse(line):
    """Why a command is not run here, if it is not."""
    return next((reason for start, reason in OTHER_PROGRAMS.items() if re.match(start, line)), None)


def sessions():
    """The commands of each page together, and apart from them those that are skipped for each reason."""
    for page in PAGES:
        lines = list(commands(page))
        if runnable := [(line, shown) for line, shown in lines if not excuse(line)]:
            yield pytest.param(page, runnable, id=page.name)
        for reason in sorted({excuse(line) for line, _ in lines} - {None}):
            yield pytest.param(page, [], id=f"{page.name}, skipped", marks=pytest.mark.skip(reason=reason))


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """Those that the pages take a reader to have: an export from Anki, a class's quizzes and its term."""
    folder, log = tmp_path_factory.mktemp("files"), dated_log()
    rows = {"cid": log["item"], "ease": 1 + 2 * log["recalled"], "type": log["item"].duplicated().astype(int)}
    revlog = log[[]].assign(id=log["time"].dt.as_unit("ms").astype("int64"), factor=2500, counts=True, **rows)
    with zipfile.ZipFile(folder / "collection.colpkg", "w") as archive:
        archive.write(collection(folder / "collection.anki21", revlog), "collection.anki21")
    log.assign(pupil=log["item"].astype(int) % 4).to_csv(folder / "quizzes.csv")
    (folder / "term.csv").write_text("unit,date\nCells,2027-01-11\nGenes,2027-01-25\n", "utf-8")
    return folder


@pytest.fixture(scope="module")
def fit_once():
    """Several pages fit the same file in the same way, and differ in what they then ask of the fit."""
    fit, fits = ns.fit, {}

    def remembered(file, *arguments, **keywords):
        if (key := (Path(file).read_bytes(), repr((arguments, keywords)))) not in fits:
            fits[key] = fit(file, *arguments, **keywords)
        return fits[key]

    return remembered


def save_unless_png(figure, file, save=Figure.savefig, **options):
    """The paper's report renders every plot as SVG, and tests/memo writes a section's as PNG, which is slow."""
    if options.get("format") != "png":
        save(figure, file, **options)


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(("page", "lines"), list(sessions()))
def test_the_commands_run_and_print_what_is_shown(page, lines, readers_files, fit_once, monkeypatch, capsys):
    """In what is shown, `...` stands for any text."""
    shutil.copytree(readers_files, ".", dirs_exist_ok=True)
    monkeypatch.setattr(ns, "fit", fit_once)
    for line, shown in lines:
        words = shlex.split(line, comments=True)
        assert words[0] == "neurosim", f"Say in OTHER_PROGRAMS why this is not run: {line}"
        if shown is None and "--replicates" in words:
            at = words.index("--replicates") + 1
            words[at] = str(min(int(words[at]), MOST_REPLICATES))
        with ExitStack() as stack, pytest.raises(SystemExit) as ending:
            if ">" in words:
                *words, _, file = words
                stack.enter_context(redirect_stdout(stack.enter_context(Path(file).open("w", encoding="utf-8"))))
            if "--dask" in words:
                cluster = stack.enter_context(LocalCluster(**LOCAL))
                words[words.index("--dask") + 1] = cluster.scheduler_address
                words += ["--replicates", str(MOST_REPLICATES)]
            if words[1:] == ["paper"]:  # the command with --out runs every section, so a quick one serves here
                stack.enter_context(patch.dict(SECTIONS, dict(list(SECTIONS.items())[2:3]), clear=True))
            elif words[1] == "paper":
                stack.enter_context(patch.object(Figure, "savefig", save_unless_png))
            monkeypatch.setattr(sys, "argv", words)
            main()
        out, err = capsys.readouterr()
        printed = "".join(f"{row.rstrip()}\n" for row in (out + err).splitlines())
        assert ending.value.code == (2 if shown and shown.startswith("error: ") else 0), f"{line}\n{printed}"
        if shown is not None and not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
            assert printed == shown, line


@pytest.mark.usefixtures("readers_folder")
@pages(holding="```toml")
def test_the_scenarios_load_and_their_excerpts_have_real_tables(page):
    for code in blocks(page, "toml"):
        keys = tomllib.loads(code)
        assert keys.keys() <= ns.Scenario.model_fields.keys()
        if "probes" in keys and keys.keys() & {"network", "preset"}:
            Path("example.toml").write_text(code, "utf-8")
            ns.load("example.toml")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages(holding="](")
def test_links_and_images_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pages(holding=".py")
def test_the_source_files_that_are_named_exist(page):
    for name in re.findall(r"\w[\w/]*/\w+\.py\b", page.read_text("utf-8")):
        assert (ROOT / name).exists() or (ROOT / "neurosim" / name).exists(), name


def test_the_reference_is_what_the_code_gives():
    for page, text in runpy.run_path(ROOT / "docs/reference.py")["pages"]().items():
        assert page.read_text("utf-8") == text, "Run `python docs/reference.py`."


def test_the_reference_has_every_table_and_every_public_name():
    keys, api = ((ROOT / "docs" / name).read_text("utf-8") for name in ("scenarios.md", "api.md"))
    assert [key for key in ns.Scenario.model_fields if not re.search(rf"^(\| `{key}`|## `\[{key}\b)", keys, re.M)] == []
    assert [name for name in ns.__all__ if not re.search(rf"`ns\.{name}\b", api)] == []


def test_every_public_name_has_a_docstring_with_an_example():
    parser = doctest.DocTestParser()
    assert [name for name in ns.__all__ if not parser.get_examples(getattr(ns, name).__doc__ or "")] == []
