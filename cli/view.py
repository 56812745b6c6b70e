"""`neurill view`. Its imports wait, so that --help is instant."""

from pathlib import Path


def view(result: Path | None = None, /, *, screenshot: Path | None = None) -> None:
    """Open a result in the viewer or, with no argument, choose what to run.

    Args:
        result: A store that fit, replay, live, demo or categories saved.
        screenshot: Write a 1280×800 image of the window instead. This needs no display.
    """
    from ..gui.display import advice, has_display

    if screenshot and result is None:
        raise ValueError("--screenshot needs a result: neurill view RESULT.zarr --screenshot X.png")
    if not screenshot and not has_display():
        raise OSError("There is no display. --screenshot X.png and `neurill report` need none.")
    try:
        from ..gui import window  # noqa: F401
    except ImportError as error:
        raise OSError(advice(str(error))) from None
    if result is None:
        _start()
    else:
        _show(result, screenshot)


def _show(path: Path, screenshot: Path | None) -> None:
    from ..gui.application import run_until_closed, start_qt
    from ..gui.results import result_messages
    from ..gui.trials import findings_messages
    from ..gui.window import Window
    from ..sources.store.results import load_result, trial_groups

    title = path.resolve().name
    if trial_groups(path):
        from ..sources.store.categories import load_findings

        messages = findings_messages(load_findings(path), title)
    else:
        messages = result_messages(load_result(path), title)
    application = start_qt(offscreen=bool(screenshot))
    window = Window(remember=not screenshot)
    window.take(messages)
    window.show()
    if screenshot:
        try:
            window.save_image(screenshot)
        finally:
            window.close()
    else:
        run_until_closed(application)


def _start() -> None:
    from ..gui.application import start_qt
    from ..gui.start import StartDialog
    from .main import run

    application = start_qt()
    dialog = StartDialog()
    while dialog.exec():
        application.processEvents()
        try:
            run(dialog.arguments)
            return
        except (OSError, ValueError) as error:
            dialog.command.setText(f"⚠  {error}")
