"""The ``structnlp`` command. Each sub-command imports what it needs, so that ``--help`` answers at once."""

import argparse
import atexit
import gc
import json
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from structnlp.data import CORPORA, FORMATS, Sentence
from structnlp.data.files import Files, parse_paths
from structnlp.errors import InputError, suggestion
from structnlp.tasks.cluster import OtherRankFailed

if TYPE_CHECKING:
    from structnlp.tasks.model import Model

# PyTorch's CPU kernels keep buffers for each of the last 1,024 shapes, and batches of sentences seldom repeat one.
# Short caches save most of a gigabyte and are no slower.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "16"}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # at Python's 700, searching a corpus for cycles takes as long as reading it
_MOST_LISTED = 1_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. A fault that the user can put right is told in one line."""
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    for name, capacity in _KERNEL_CACHES.items():
        os.environ.setdefault(name, capacity)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python searches all of torch's objects for cycles as it exits
    try:
        with _plain_interrupts():
            options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has seen enough
        _end_output()
        return 128 + signal.SIGPIPE
    except OtherRankFailed:  # which has told the cause
        return 1
    except (InputError, MemoryError, OSError) as error:
        _end_output()
        print(f"structnlp: {' '.join(map(str.strip, str(error).splitlines()))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        _end_output()
        print("structnlp: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def _end_output() -> None:
    """What cannot be written now would fail again, with a second message, as Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _plain_interrupts() -> Iterator[None]:
    """Ctrl-C during a numba kernel that returns arrays comes out as the cause of a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="structnlp", description="Train and run structured models of language.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Any, description: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.set_defaults(command=command)
        return subparser

    add("list", _list, "name the experiments and the corpora")

    config = add("config", _config, "print an experiment's settings as a YAML file to start from")
    config.add_argument("experiment", metavar="EXPERIMENT")
    config.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="such as learner=svm")

    train = add("train", _train, "train a model")
    train.add_argument("target", metavar="EXPERIMENT|FILE.yaml")
    train.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="such as data=ud-ewt, data.train=FILE, output=DIR"
    )
    train.add_argument("-m", "--multirun", action="store_true", help="sweep over values given as key=a,b")

    predict = add("predict", _predict, "annotate a file, in its own format")
    evaluate = add("evaluate", _evaluate, "score a model on an annotated file, or one file against another")
    features = add("features", _features, "list a linear model's strongest features and transitions")
    features.add_argument("-n", "--count", type=_count, default=20, help="how many of each; by default 20")
    features.add_argument("--json", action="store_true", help="print one JSON object")
    show = add("show", _show, "draw a model's answers, shaded by their probabilities, as one HTML page")
    show.add_argument(
        "--threshold", type=_probability, default=0.05, help="draw rival parts this likely; by default 0.05"
    )
    export = add("export", _export, "write a translator's phrase tables and language model as Moses and ARPA files")
    export.add_argument("model", metavar="MODEL", help="the output folder of train")
    export.add_argument("folder", metavar="FOLDER", help="where to write them")
    for subparser in (predict, evaluate, features, show):
        count = "?" if subparser is evaluate else None
        subparser.add_argument("model", nargs=count, metavar="MODEL", help="the output folder of train")
        subparser.add_argument("--code", metavar="NAME", help="your model's class or feature function, as module.name")
    for subparser in (predict, evaluate, show):
        formats = ["auto", *FORMATS, *(["links", "translations"] if subparser is evaluate else [])]
        subparser.add_argument("--format", choices=formats, help="by default told from the file")
        usual = "" if subparser is evaluate else "by default standard input; "
        subparser.add_argument(
            "files", nargs="*", default=[], metavar="FILE", help=f"{usual}of parallel text, SOURCE TARGET [LINKS]"
        )
        subparser.add_argument("--encoding", help="by default UTF-8")
        subparser.add_argument("--label", help="the column of the tags; by default as in training")
        subparser.add_argument("--device", default="cpu", help="such as cuda; by default cpu")
    for subparser in (predict, show):
        subparser.add_argument("-o", "--output", metavar="OUT", help="by default standard output")
    predict.add_argument("--confidence", action="store_true", help="add the probability of each tag, head or link")
    predict.add_argument("--k", type=_count, default=1, help="the number of answers for each sentence, best first")
    predict.add_argument("--dependencies", action="store_true", help="write a tree of phrases as heads, in CoNLL-U")
    predict.add_argument("--trees", action="store_true", help="write the tree of each translation, in brackets")
    evaluate.add_argument("--gold", metavar="FILE", help="with --system, and in the place of MODEL and FILE")
    evaluate.add_argument("--system", metavar="FILE", help="any program's answers for the same words")
    evaluate.add_argument("--system-label", metavar="LABEL", help="the column of its tags, if not that of --label")
    evaluate.add_argument("--by-label", action="store_true", help="add each label's precision, recall, F1 and counts")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    if not arguments or arguments[0].startswith("-"):
        return parser.parse_args(arguments or ["--help"])
    if (chosen := commands.choices.get(arguments[0])) is None:
        hint = suggestion(arguments[0], commands.choices, f"expected one of {', '.join(commands.choices)}")
        parser.exit(2, f"structnlp: there is no command {arguments[0]!r}; {hint}\n")
    # Only a parser without sub-commands lets flags stand between positional arguments.
    options, unknown = chosen.parse_known_intermixed_args(arguments[1:])
    if unknown:
        advice = "settings are written key=value" if chosen in (train, config) else "--help lists what it takes"
        hint = suggestion(unknown[0].partition("=")[0], re.findall(r"--[\w-]+", chosen.format_help()), advice)
        parser.exit(2, f"structnlp: {arguments[0]} does not take {unknown[0]!r}; {hint}\n")
    return options


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_LISTED:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {_MOST_LISTED}, found {text!r}")
    return int(text)


def _probability(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a probability above 0 and at most 1, found {text!r}")


def _list(options: argparse.Namespace) -> None:
    from structnlp.tasks.experiments.catalogue import experiments

    print("Experiments")
    for name, description in experiments().items():
        print(f"  {name:<26}{description}")
    print("\nCorpora, for data=NAME")
    for name, corpus in CORPORA.items():
        print(f"  {name:<26}{corpus.description} ({', '.join(corpus.tasks)})")


def _config(options: argparse.Namespace) -> None:
    from structnlp.tasks.experiments.starter import starter_file

    print(starter_file(options.experiment, options.overrides), end="")


def _train(options: argparse.Namespace) -> None:
    from structnlp.tasks.experiments.launch import launch

    # Or every rank advises changing an option of DDP that the user cannot reach.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("structnlp").setLevel(logging.INFO)
    job = partial(_job, keep_finished=options.multirun)
    for title, results in launch(options.target, options.overrides, options.multirun, job).items():
        print(title, end="\n" * bool(title))
        _print_results(results)


def _job(experiment: str, config: dict[str, Any], keep_finished: bool) -> Mapping[str, Mapping[str, float]]:
    from structnlp.tasks.jobs import run_job

    with _plain_interrupts():  # here too, or a sweep would go on to its next job
        results = run_job(experiment, config, keep_finished)
    _print_results(results)
    return results


def _print_results(results: Mapping[str, Mapping[str, float]]) -> None:
    for split, scores in results.items():
        print(f"{split:<{max(map(len, ['test', *results]))}}  {_format_scores(scores)}")


def _predict(options: argparse.Namespace) -> None:
    from structnlp.tasks.constituency.parser import ConstituencyParser
    from structnlp.tasks.translation.parallel import TranslatingModel

    model, sentences = _model_and_input(options, with_gold=False)
    answers = model.annotate(sentences, options.k, options.confidence)
    if options.dependencies:
        if not isinstance(model, ConstituencyParser):
            raise InputError("is not a constituency model, which --dependencies needs", options.model)
        if options.confidence:
            raise InputError("--dependencies has no confidences to give; leave out --confidence")
        answers = map(model.as_dependencies, answers)
    write = model.write
    if options.trees:
        if not isinstance(model, TranslatingModel):
            raise InputError("is not a translation model, which --trees needs", options.model)
        write = model.write_trees
    write(answers, options.output, options.encoding)


def _evaluate(options: argparse.Namespace) -> None:
    from structnlp.tasks.comparison import compare_files, compare_model, format_labels

    if options.gold and options.system and not options.model:
        reading = options.format, options.encoding, options.label, options.system_label
        scores, labels = compare_files(parse_paths(options.gold), options.system, *reading)
        if options.by_label and {"aer", "bleu"} & set(scores):
            raise InputError("links and translations have no labels to compare; leave out --by-label")
    elif options.files and not (options.gold or options.system or options.system_label):
        model, sentences = _model_and_input(options, with_gold=True)
        scores, labels = compare_model(model, sentences) if options.by_label else (model.evaluate(sentences), {})
    else:
        raise InputError("evaluate takes either MODEL FILE, or --gold FILE --system FILE")
    if options.json:
        print(json.dumps({**scores, "labels": labels} if options.by_label else scores))
    else:
        print(_format_scores(scores), *[format_labels(labels)] * options.by_label, sep="\n\n")


def _show(options: argparse.Namespace) -> None:
    from structnlp.tasks.showing import write_pictures

    write_pictures(*_model_and_input(options, with_gold=False), options.output, options.threshold)


def _features(options: argparse.Namespace) -> None:
    from structnlp.tasks.blueprint import import_code
    from structnlp.tasks.linear import LinearModel
    from structnlp.tasks.storage import load

    model = load(options.model, code=import_code(options.code))
    if not isinstance(model, LinearModel):
        raise InputError("has no features to list; only a linear tagger or parser has", options.model)
    lists = {
        "features": model.strongest_features(options.count),
        "transitions": model.strongest_transitions(options.count),
    }
    if options.json:
        print(json.dumps({name: [each._asdict() for each in weights] for name, weights in lists.items()}))
        return
    for name, weights in lists.items():
        width = max((len(each.label) for each in weights), default=0)
        for feature, label, weight in weights:
            shown = f"{feature} -> {label}" if name == "transitions" else f"{label:<{width}}  {feature}"
            print(f"{weight:+9.3f}  {shown if shown.isprintable() else ascii(shown)}")


def _export(options: argparse.Namespace) -> None:
    from structnlp.tasks.storage import load
    from structnlp.tasks.translation.model import Translator

    model = load(options.model)
    if not isinstance(model, Translator):
        raise InputError("has no tables to export; only a translation model has", options.model)
    print(*model.export(options.folder), sep="\n")


def _model_and_input(options: argparse.Namespace, with_gold: bool) -> tuple["Model", Iterator[Sentence]]:
    from structnlp.tasks.blueprint import import_code
    from structnlp.tasks.model import Reading
    from structnlp.tasks.storage import load_with_blueprint

    model, blueprint = load_with_blueprint(options.model, options.device, import_code(options.code))
    label = options.label or blueprint.label
    reading = Reading("score" if with_gold else "predict", options.format, options.encoding, label, model.label_column)
    return model, model.read(_named_files(options.files), reading)


def _named_files(names: list[str]) -> Files:
    return names if len(names) > 1 else parse_paths(names[0]) if names else None


def _format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {score:.2f}" for name, score in scores.items())
