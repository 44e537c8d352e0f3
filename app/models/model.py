"""A model that can be served: what was learnt about it, and its running engine."""

from dataclasses import dataclass
from typing import Self

from app.dialect.dialect import Dialect
from app.dialect.learn import learn_dialect
from app.engine.client import Engine
from app.models.files import ModelFiles, read_files
from app.models.locate import Source
from app.prompt.encoder import Encoder
from app.prompt.prompter import Prompter
from app.prompt.template import Template
from app.prompt.vocabulary import Vocabulary
from config.layers import first_set
from config.settings import Sampling, Settings


@dataclass(frozen=True)
class Profile:
    """All that can be known of a model without loading its weights."""

    source: Source
    files: ModelFiles
    vocabulary: Vocabulary
    dialect: Dialect
    prompter: Prompter
    encoder: Encoder
    sampling: Sampling
    stop_ids: tuple[int, ...]
    silent_ids: frozenset[int]  # special tokens that mean nothing in an answer

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def settings(self) -> Settings:
        return self.source.settings

    @property
    def template(self) -> Template:
        return self.files.template

    @classmethod
    def read(cls, source: Source, vocabulary: Vocabulary | None = None) -> Self:
        settings, vocabulary = source.settings, vocabulary or Vocabulary(source.path)
        files = read_files(source.path, settings.template.file)
        stops = [vocabulary.decode([id]) for id in files.stop_ids if id >= 0]
        stops.append(files.template.special_tokens.get("eos_token", ""))
        dialect = learn_dialect(files.template, list(dict.fromkeys(filter(None, stops))), settings)
        learnt_stops = [vocabulary.controls[stop] for stop in dialect.stop_tokens if stop in vocabulary.controls]
        markup = " ".join([*dialect.format.markup, *dialect.syntax.texts])
        special = {id: token.content for id, token in vocabulary.added.items() if token.special}
        prompter = Prompter(files.template, dialect, settings, list(vocabulary.controls))
        return cls(
            source,
            files,
            vocabulary,
            dialect,
            prompter,
            Encoder(vocabulary, prompter.shield, dialect.stop_tokens),
            first_set(settings.parameters, files.sampling),
            tuple({*files.stop_ids, *learnt_stops}),
            frozenset(id for id, text in special.items() if text not in markup),
        )


@dataclass(frozen=True)
class Model:
    profile: Profile
    engine: Engine
