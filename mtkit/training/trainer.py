"""The training loop. Every process runs it, and takes the same steps and decisions."""

import logging
import signal
import time
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from mtkit.config.recipe import Precision, Recipe
from mtkit.model import weights
from mtkit.model.cost import training_flops
from mtkit.model.hardware import best_precision, device_name, has_native_bf16
from mtkit.model.packing import Batch
from mtkit.scoring.metrics import validation_metric
from mtkit.store.model import ModelConfig, ModelSpec, Origin, Validation
from mtkit.store.prepared import Prepared
from mtkit.store.run import State, checkpoint_path, read_state
from mtkit.store.tokens import Sentences
from mtkit.store.weights import read_frozen, read_weights
from mtkit.text.languages import split_pair
from mtkit.training.batches.loader import Loader, Update
from mtkit.training.batches.plan import Split
from mtkit.training.checkpoints import (
    Call,
    CheckpointWriter,
    check_free_disk,
    disk_bytes,
    open_run,
    record_divergence,
    record_launch,
    restore,
    save_frozen,
)
from mtkit.training.distributed import Group, StopRequest
from mtkit.training.fast.choice import FastPaths, choose_fast_paths, kernel_precisions
from mtkit.training.finetuning import (
    Start,
    find_init,
    freeze,
    load_start,
    origin_of,
    read_start,
    shortlist_of,
)
from mtkit.training.lora import frozen_and_trained
from mtkit.training.loss import Objective
from mtkit.training.memory import check_size, explaining_memory_errors, micro_batch_tokens
from mtkit.training.metrics import Meter, MetricsLog
from mtkit.training.optimizer import Optimizer, learning_rate
from mtkit.training.provenance import describe_launch
from mtkit.training.validation import validate_live, validate_stored
from mtkit.training.verdict import has_diverged, remedy
from mtkit.util import progress
from mtkit.util.errors import MtkitError, StoppedError

log = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 20  # enough for fp16's loss scale to fall from its start to its floor
MOST_COLLAPSED = 3  # validations in a row; fewer are a spike
_ROUNDING_WIDTH = 96  # d_model; a narrower model spends little of its time in products


class _RunFailedError(Exception):
    """The run has diverged or collapsed. The message tells how that shows."""


def train(call: Call, group: Group) -> State:
    """Start or resume a run, and train it to its end."""
    recipe, run = call.recipe, call.run
    with explaining_memory_errors(), StopRequest() as stop, ExitStack() as stack:
        data, opened = open_data(recipe), None
        if group.is_first:
            precision = choose_precision(recipe, data.meta.vocab_size, group)
            opened = stack.enter_context(
                open_run(call, data.meta.fingerprint, group.device, precision)
            )
        opened = group.gather(opened)[0]
        assert opened is not None

        init = None if opened.step else find_init(recipe, data)
        if opened.step:
            latest = checkpoint_path(run, opened.step)
            trainer = _resumed(recipe, data, opened.precision, group, latest)
            log.info("Resuming %s from step %d.", run, opened.step)
        else:
            trainer = _started(recipe, data, opened.precision, group, init)
        if group.is_first:
            metrics = MetricsLog(run, opened.step, recipe.train.tensorboard)
            trainer.metrics = stack.enter_context(closing(metrics))
            if not trainer.is_finished():
                check_free_disk(run, trainer.disk_bytes(recipe.train.steps))
            if not trainer.is_finished() or call.resume_from:
                record_launch(call, describe_launch(call, opened.step, init, group))
        trainer.train(run, stop)
        return trainer.state


def _started(
    recipe: Recipe, data: Prepared, precision: Precision, group: Group, init: Path | None
) -> "Trainer":
    start, scores = read_start(init, data) if init else None, None
    if init and ModelSpec.read(init).translates(data.valid):
        log.info("Scoring the starting model.")  # now, while the device's memory is free
        scores = validate_stored(init, data, recipe.train, group)
    trainer = Trainer(recipe, data, precision, group, origin_of(recipe, data, init), start)
    trainer.state = trainer.state.model_copy(update={"start": scores})
    return trainer


def _resumed(
    recipe: Recipe, data: Prepared, precision: Precision, group: Group, path: Path
) -> "Trainer":
    """It needs nothing outside the run, so `init` may be gone."""
    stored = read_frozen(path) if recipe.train.lora_rank else read_weights(path)
    start = Start(path, stored, read_state(path).new_pieces)
    trainer = Trainer(recipe, data, precision, group, origin_of(recipe, data, path), start)
    trainer.state = restore(path, trainer.transformer, trainer.optimizer)
    return trainer


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        data: Prepared,
        precision: Precision,
        group: Group,
        origin: Origin | None = None,
        start: Start | None = None,
        fast: FastPaths | None = None,
    ) -> None:
        self.recipe, self.data, self.group, settings = recipe, data, group, recipe.train
        new_pieces = start.new_pieces if start else 0
        self.state = State(new_pieces=new_pieces)
        self.metrics: MetricsLog | None = None
        if precision == "bf16" and not has_native_bf16(group.device):
            log.warning("This device has no native bf16, so train.precision=fp32 is far faster.")

        check_size(recipe.model, data.meta.vocab_size, settings, group.device)

        torch.manual_seed(recipe.seed)
        self.model = ModelSpec(_config_of(recipe, data, origin or Origin()), data.subwords)
        fast = fast or choose_fast_paths(recipe, data.meta.vocab_size, precision, group)
        self.transformer = weights.build(self.model, fast.ops, is_random=not start)
        if start:
            load_start(start, self.transformer, settings.lora_rank, fast.ops)
        freeze(self.transformer.to(group.device), settings.freeze)
        for layer in (*self.transformer.encoder, *self.transformer.decoder):
            if settings.recompute:
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
            if settings.compile:  # layers are alike, so one compiled graph serves them all
                torch._dynamo.config.optimize_ddp = False  # a layer is small enough to overlap
                layer.compile(dynamic=True)
        loss = fast.loss(settings.label_smoothing, settings.r_drop)
        self.objective = Objective(self.transformer, loss, precision, fast.casts)
        self.optimizer = Optimizer(
            self.transformer, settings, precision == "fp16", fast.orthogonalize, new_pieces
        )

        self._threads, threads = fast.threads, fast.threads.count if fast.threads else 1
        self._exchange = fast.exchange
        self._parallel: DistributedDataParallel | None = None
        tokens = settings.micro_batch_tokens or micro_batch_tokens(
            self.objective, settings.batch_tokens, data.meta.longest, group, threads
        )
        split = Split(tokens, group.rank, group.size, threads)
        self.loader = Loader(recipe, data, split, group.device)

    def step(self, update: Update) -> tuple[float, Tensor, Tensor]:
        """One update: gradients summed over micro-batches and processes, then an optimiser step.

        Returns the learning rate, this process's summed loss and the gradient's norm.
        """
        step = self.state.step + 1
        # Dropout depends on the step alone, so a checkpoint needs no generator's state.
        entropy = np.random.SeedSequence([self.recipe.seed, step, self.group.rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        # A mean over the whole update's tokens. DDP divides by the process count, so undo that.
        weight = self.optimizer.loss_scale * (self.group.size / update.tokens)
        if self._threads:
            loss = self._threads.backward(self.objective, update.shares, weight)
        else:
            loss = self._backward(update.batches, weight)
        rate = learning_rate(self.recipe, step, self.state.seconds)
        norm = self.optimizer.step(rate)
        self.optimizer.ema.update(step)

        lengths = update.source_lengths, update.target_lengths
        outputs = update.outputs or self.data.meta.vocab_size
        flops = training_flops(self.recipe.model, outputs, *lengths)
        self.state = self.state.after_update(update.tokens, self.objective.loss.passes * flops)
        return rate, loss, norm

    def _backward(self, batches: list[Batch], weight: Tensor) -> Tensor:
        if self.group.size > 1 and self._parallel is None:
            # Not sooner: trial batches, which may fail on one process alone, must pass it by.
            self._parallel = DistributedDataParallel(self.objective, **self._exchange)
            # The only buffer is constant. The argument's name for this varies with torch.
            self._parallel.broadcast_buffers = False
        parallel, counts = self._parallel, bool(batches)
        if not counts:  # a process that got no pairs must still take part in the sum
            batches = [Batch.of(Sentences.of([[]]), Sentences.of([[]]), self.group.device)]
        total = torch.zeros((), device=self.group.device)
        for batch in batches:
            with parallel.no_sync() if parallel and batch is not batches[-1] else nullcontext():
                loss = (parallel or self.objective)(batch) * counts
                (loss * weight).backward()
            total += loss.detach()
        return total

    def train(self, run: Path, stop: StopRequest) -> None:
        if self.is_finished():
            log.info(
                "%s has ended already, so nothing is trained. To go on, raise train.steps, "
                "train.minutes or train.patience. To start anew, choose another --out.",
                run,
            )
        else:
            log.info(
                "Training %s parameters on %s pairs in %s: %d x %s.",
                f"{sum(x.numel() for x in self.transformer.parameters() if x.requires_grad):,}",
                f"{self.data.meta.pairs:,}",
                *(self.objective.precision, self.group.size, device_name(self.group.device)),
            )
            if self.state.start and not self.state.step:
                self._report(self.state.start)
            shortlist = partial(shortlist_of, self.recipe, self.data, run)
            writer = CheckpointWriter(run, self.recipe.average.checkpoints, shortlist)
            frozen = save_frozen(run, self.transformer) if self.group.is_first else None
            config = self.model.config.model_copy(update={"frozen_sha256": frozen})
            self.model = replace(self.model, config=config)
            try:
                with progress.track("Training", total=1, done=self._spent()) as task:
                    self._loop(run, writer, stop, task)
            except _RunFailedError as failure:
                writer.check(wait=True)
                if self.group.is_first:
                    record_divergence(run)
                raise MtkitError(f"{run} {failure}. {remedy(run, self.recipe)}") from None
            finally:
                writer.check(wait=True)
        if self.state.is_out_of_patience(self.recipe.train):
            log.info("Stopped early: no gain in %d validations.", self.state.stale_validations)

    def _loop(
        self, run: Path, writer: CheckpointWriter, stop: StopRequest, task: progress.Task
    ) -> None:
        settings, origin = self.recipe.train, time.monotonic() - self.state.seconds
        meter, summary, self._skipped = Meter(self.group.device), "", int(self.optimizer.skipped)
        for update in self.loader.updates(self.state.step + 1):
            rate, loss, norm = self.step(update)
            meter.add(loss, norm, update.tokens)
            writer.check()
            # Clocks and signals differ among processes, so they agree on both first.
            seconds, stopping = self.group.maximum(time.monotonic() - origin, stop.signal_number)
            self.state = self.state.model_copy(update={"seconds": seconds})

            step = self.state.step
            saves = step % settings.save_every == 0 or self.is_finished()
            validates = (
                step % (settings.valid_every or settings.save_every) == 0 or self.is_finished()
            )
            is_due = saves or validates or self._is_averaged(step)
            is_logged = step % settings.log_every == 0 or is_due or stopping
            summary = self._log(meter, rate) if is_logged else summary
            task.done, task.status = (
                self._spent(),
                f"step {step:,}{summary}{', validating' * validates}",
            )
            # Checkpoints of a run that is failing would push the good ones out.
            if (is_due or stopping) and not self._is_failing():
                self._checkpoint(writer, validates, saves, bool(stopping))
            elif stopping or self.is_finished():
                raise self._not_finite()
            if self.is_finished():
                return
            if stopping:
                raise StoppedError(
                    f"Stopped by {signal.Signals(int(stopping)).name}, and saved step {step} of "
                    f"{run}. Run the same command to resume.",
                    int(stopping),
                )
            meter = Meter(self.group.device) if is_logged else meter

    def _log(self, meter: Meter, rate: float) -> str:
        """Write a line of metrics, and return its summary. Only here does the host wait."""
        loss, norm, speed = meter.read(self.group)
        if int(self.optimizer.skipped_in_a_row) >= MOST_SKIPS_IN_A_ROW:
            raise self._not_finite()
        before, self._skipped = self._skipped, int(self.optimizer.skipped)
        if self._skipped > before and self.objective.precision != "fp16":
            log.warning(
                "Skipped %s.", progress.format_count(self._skipped - before, "non-finite update")
            )
        epoch = self.state.step / self.loader.plan.updates_per_epoch
        self._record(
            loss=loss,
            lr=rate,
            tokens_per_second=round(speed, 1),
            grad_norm=norm,
            epoch=round(epoch, 4),
            tokens=self.state.tokens,
            flops=self.state.flops,
            skipped=self._skipped,
        )
        shown = "not finite" if loss is None else f"{loss:.3f}"
        return f", epoch {epoch:.1f}, loss {shown}, {speed:,.0f} tokens/s"

    def _checkpoint(
        self, writer: CheckpointWriter, validates: bool, saves: bool, stops: bool
    ) -> None:
        """Validate if that is due, and write what a resume or the average will need."""
        # Validation meets ever new shapes, and compiling for them would cost more than it saves.
        with self.optimizer.ema.in_place(), torch.compiler.set_stance("force_eager"):
            best = self.state.best
            if validation := self._validate() if validates else None:
                self.state = self.state.after_validation(validation)
                self._check_collapse(validation)
                saves |= not best or validation.score >= best.score or self.is_finished()
            is_scheduled = saves or self._is_averaged(self.state.step)
            if not (self.group.is_first and (is_scheduled or stops)):
                return
            changes = {
                "steps": (self.state.step,),
                "validation": validation,
                "is_scheduled": is_scheduled,
                "probe": weights.probe(self.model, self.transformer),
            }
            model = replace(self.model, config=self.model.config.model_copy(update=changes))
            state = self.state if saves or stops or validation else None
            writer.save(model, self.transformer, self.optimizer, state)

    def _is_averaged(self, step: int) -> bool:
        """Whether this step is one of the last ones that `average.every` asks for."""
        every, count = self.recipe.average.every, self.recipe.average.checkpoints
        if not every or step % every:
            return False
        return step / self._spent() - step <= count * every

    def _check_collapse(self, latest: Validation) -> None:
        """A run must not end in a collapse, nor stay in one."""
        count, best = self.state.collapsed_validations, self.state.best
        if best and count >= (1 if self.is_finished() else MOST_COLLAPSED):
            raise _RunFailedError(
                f"has collapsed: its validation perplexity is {latest.perplexity:.1f} and its "
                f"{latest.label} {latest.score:.2f}, against {best.perplexity:.1f} and "
                f"{best.score:.2f} at best",
            )

    def _validate(self) -> Validation:
        found = validate_live(self.model, self.objective, self.data, self.recipe.train, self.group)
        size, warmup = self.data.meta.vocab_size, self.recipe.train.warmup
        if has_diverged(found.perplexity, size, self.state.step, warmup):
            raise _RunFailedError(
                f"has diverged: at step {self.state.step} its validation perplexity is "
                f"{found.perplexity:.3g}, worse than a blind guess",
            )
        self._report(found)
        return found

    def _report(self, found: Validation) -> None:
        name, each = f"valid_{found.metric}", found.directions.items()
        scores = {name: found.score} | {f"{name}_{langs}": score for langs, score in each}
        scores |= {} if found.bleu is None else {"valid_bleu": found.bleu}
        self._record(valid_perplexity=found.perplexity, **scores)
        log.info(
            "Step %s: validation perplexity %.2f, greedy %s %.2f%s.",
            *(f"{self.state.step:,}", found.perplexity, found.label, found.score),
            "".join(f", {langs} {score:.2f}" for langs, score in each),
        )

    def _record(self, **values: float | None) -> None:
        if self.metrics:
            seconds = round(self.state.seconds, 2)
            self.metrics.append({"step": self.state.step, **values, "seconds": seconds})

    def disk_bytes(self, steps: int) -> int:
        frozen, trained = frozen_and_trained(self.transformer)
        model_bytes = sum(x.nbytes for x in trained.values()) + len(self.data.subwords.model)
        model_bytes += self.data.shortlist.translations.nbytes if self.data.shortlist else 0
        # LoRA's frozen weights are stored once, and `average` writes them twice in fp32.
        more = sum(x.nbytes + 8 * x.numel() for x in frozen.values())
        return disk_bytes(self.recipe, steps, model_bytes, self.optimizer) + more

    def _spent(self) -> float:
        return self.recipe.train.share_spent(self.state.step, self.state.seconds)

    def is_finished(self) -> bool:
        return self.state.is_finished(self.recipe.train)

    def _is_failing(self) -> bool:
        """fp16 skips a few updates whenever it seeks its loss scale. That is no failure."""
        harmless = MOST_SKIPS_IN_A_ROW // 2 if self.objective.precision == "fp16" else 1
        return int(self.optimizer.skipped_in_a_row) > harmless

    def _not_finite(self) -> _RunFailedError:
        first = self.state.step - max(int(self.optimizer.skipped_in_a_row), 1) + 1
        sign = f"has diverged: the loss or its gradient has not been finite since step {first}"
        is_half = self.objective.precision != "fp32"
        return _RunFailedError(sign + " (train.precision=fp32 may help)" * is_half)


def open_data(recipe: Recipe) -> Prepared:
    """Open the data, and check now all that would otherwise fail in the middle of a run."""
    data = Prepared.open(recipe.data)
    if data.meta.longest > recipe.model.max_positions:
        raise MtkitError(
            f"{recipe.data} has a sentence of {data.meta.longest} tokens. "
            "Raise model.max_positions to that or more."
        )
    for langs in data.valid:
        validation_metric(recipe.train.valid_metric, split_pair(langs)[1])
    return data


def choose_precision(recipe: Recipe, vocab_size: int, group: Group) -> Precision:
    chosen = recipe.train.precision
    if chosen == "fp16" and not recipe.model.supports_fp16:
        raise MtkitError("A model like T5 overflows in fp16. Set train.precision to bf16 or fp32.")
    ours = kernel_precisions(recipe, vocab_size, group)
    if chosen == "int16" and chosen not in ours:
        raise MtkitError("This run cannot use mtkit's int16 kernels. Set train.precision=auto.")
    if chosen != "auto":
        return chosen
    best = best_precision(group.device, recipe.model.d_model)
    if best == "fp32" and ours and recipe.model.d_model >= _ROUNDING_WIDTH:
        return ours[0]
    return "fp32" if best == "fp16" and not recipe.model.supports_fp16 else best


def _config_of(recipe: Recipe, data: Prepared, origin: Origin) -> ModelConfig:
    return ModelConfig(
        source_language=data.meta.source_language,
        target_language=data.meta.target_language,
        prompt=data.meta.prompt,
        vocab_size=data.meta.vocab_size,
        max_source_length=min(data.meta.max_length, recipe.model.max_positions - 1),
        model=recipe.model,
        search=recipe.search,
        origin=origin,
    )
