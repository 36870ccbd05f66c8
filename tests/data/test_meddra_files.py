import pytest

from promptopt.data.data_file import data_files
from promptopt.data.terminology.read import read_dictionary
from promptopt.errors import InputError


def release(saved, encoding="ascii", name="Hiccups"):
    saved("m/llt.asc", f"1${name}$1$$$$$$$Y$$\r\n2$Hiccough$1$$$$$$$Y$$\r\n".encode(encoding))
    return saved("m/pt.asc", f"1${name}$$9$$$$$$$$\r\n".encode(encoding)).parent


def test_a_western_translation_is_read_in_the_encoding_that_the_message_asks_for(saved):
    files = {"train": "posts.csv", "terms": release(saved, "cp1252", "Hoquet répété")}
    with pytest.raises(InputError, match=r"pt\.asc:1: not UTF-8.*--encoding terms=NAME"):
        read_dictionary(data_files(files, None, None)["terms"])
    dictionary = read_dictionary(data_files(files, None, {"terms": "cp1252"})["terms"])
    assert dictionary.entry("1")["term"] == "Hoquet répété"


def test_japanese_names_come_first_where_they_are_current(saved):
    folder = release(saved)
    saved("m/llt_j.asc", "1$しゃっくり$Y$ｼｬｯｸﾘ$$$\r\n2$吃逆$N$ｷﾂｷﾞｬｸ$$$\r\n".encode("cp932"))
    saved("m/pt_j.asc", "1$しゃっくり$ｼｬｯｸﾘ$$$\r\n".encode("cp932"))
    saved("m/soc_j.asc", "9$胸の障害$1$$$$\r\n".encode("cp932"))
    dictionary = read_dictionary(folder)
    assert [term.names for term in dictionary.terms] == [["しゃっくり", "Hiccups"], ["Hiccough"]]
    assert [dictionary.entry("2")[key] for key in ("pt", "soc")] == ["しゃっくり", "胸の障害"]
