"""A comment in a case stays at its field when the case gets new data."""

from support import steps

from lobster_nb import export, mock, run


def test_comments_stay_at_their_fields(project):
    def export_with(reply):
        mock.command("fetch", stdout=reply)
        export(run(steps("fetch", name="w")))

    export_with("first")
    path = project.root / "workflows/w.scenarios.yaml"
    text = path.read_text().replace("    replies:\n", "    # what it says\n    replies:\n", 1)
    path.write_text(text.replace("      - step: a\n", "      - step: a  # always\n", 1))
    for reply in ("second", "third"):
        export_with(reply)
        text = path.read_text()
        assert reply in text and text.count("# what it says") == text.count("# always") == 1
        assert "    # what it says\n    replies:\n      - step: a  # always\n" in text
