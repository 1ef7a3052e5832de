"""A comment in a scenario stays at its field when the scenario is refreshed."""

from support import steps

from lobster_nb import export, mock, run


def test_comments_stay_at_their_fields(project):
    def export_with(reply):
        mock.command("fetch", stdout=reply)
        export(run(steps("fetch", name="w")))

    export_with("first")
    path = project.root / "workflows/w.scenarios.yaml"
    text = path.read_text().replace("    expect:\n", "    # what we want\n    expect:\n", 1)
    path.write_text(text.replace("      status: ok\n", "      status: ok  # always\n", 1))
    for reply in ("second", "third"):
        export_with(reply)
        text = path.read_text()
        assert reply in text and text.count("# what we want") == text.count("# always") == 1
        assert "    # what we want\n    expect:\n      status: ok  # always\n" in text
