"""The places of a scatter plot's labels."""

from app.web.labels import place_labels


def test_labels_move_aside_and_give_up_when_there_is_no_room():
    assert place_labels([(0, 0), (500, 0)], ["far", "apart"]) == ["top right", "top right"]
    assert place_labels([(0, 0), (20, 12)], ["beside a point", "b"])[0] == "top left"
    crowded = place_labels([(0, 0)] * 5, ["same place"] * 5)
    assert crowded == ["top right", "top left", "bottom right", "bottom left", None]
