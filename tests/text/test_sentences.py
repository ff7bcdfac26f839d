import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses.corpus import NonbreakingPrefixes
from support import finish, start

from mtkit.text.lines import normalize
from mtkit.text.sentences import split_sentences

MARK = "\ue000"  # @ in the examples
EXAMPLES = [
    ("en", "It rains. |Does it? |Yes!"),
    ("en", 'He said "Go." |"Why?" she asked.'),
    ("en", "Dr. Smith met J. Doe of the U.S. Army at No. 5. |Then he left."),
    ("en", "1. Pi is 3.14, e.g. here... or not."),
    ("en", "A dog runs on the beach. 😀 |Two women sit. 👍🏽👩‍🚀 ❤️ :) |Fine!🎉 |Bye. 😀"),
    ("en", "- A boy is playing. |- A man is cooking. |• A list. |$5 is the price."),
    ("en", "A girl reads.[1] |Men stand.[2, 3][citation needed] |So it is.² |[Music] Yes."),
    ("en", 'Ask Acme Ltd. & Sons, or "Why?", Tom said, of pens, etc.: All sold.'),
    ("de", "Am 3. Mai kam z.B. Prof. Lang. |Er rief: „Halt!“ |»Ja.« |Er blieb."),
    ("fr", "« Bonjour. » |Il part. |« Quoi ? » dit-il. |« Ah ! », Jean rit."),
    ("ru", "— Привет! — сказал он. |— Пока."),
    ("es", "Llueve. |¿De verdad? |¡Sí!"),
    ("el", "Τι κάνεις; |Καλά."),
    ("ur", "لڑکا کتاب دیکھتا ہے۔ |کسان گاڑی بیچتا ہے۔"),
    ("hi", "वह आया। |मैं गया॥ |ठीक है।"),
    ("hy", "Տղան կարդում է։ |Ժամը 12:30 է: |Նա գնաց։"),
    ("am", "ልጁ መጽሐፍ ያያል። |ገበሬው መጣ።|እሱ ሄደ፡፡ |ደህና"),
    ("km", "ក្មេងអានសៀវភៅ។ |គាត់លក់ឡាន ។ល។ នៅផ្សារ។"),
    ("my", "သူလာတယ်။ |ငါသွားတယ်။|ကောင်းတယ်။"),
    ("ka", "ბიჭი კითხულობს. |ი. ჭავჭავაძე წერს."),
    ("ko", '"조심해!" 하고 외쳤다. |정말? |그래.'),
    ("zh", "下雨了。|真的吗？😀|是的。[1]|好。"),
    ("zh", "“小心！”老师喊道。|“好。”|“再见！”，他说。"),
    ("zh", "老师说：“小心！有车。”|他跑了。|“快！”"),
    ("zh_CN", '他走了。|"小心！"老师喊道。'),
    ("ja", "彼は「危ない！逃げろ！」と叫んだ。|「はい。」と答えた。"),
    ("zh", "“好。|" + "很" * 50 + "长。”"),
    ("en", "It is @done@. |@Go on.@ |@Dr@. Smith left@.@ |See @. |Next, etc. @and so on."),
    ("en", "It failed. |@@. Try again."),
    ("en", "@1. Saved. |@ files were copied."),
    ("zh", "@好。@”|@“来@。”|“走。”"),
    ("zh", "完成@。|@个文件。"),
]


@pytest.mark.parametrize(("language", "marked"), EXAMPLES)
def test_sentences(language, marked):
    marked = marked.replace("@", MARK)
    assert split_sentences(marked.replace("|", ""), language) == marked.split("|")


@given(st.text(f'aB1 .!?"。(»«“”[]😀-:猫{MARK}'), st.sampled_from(["en", "zh", "am"]))
def test_splitting_loses_nothing(text, language):
    parts = split_sentences(normalize(text), language)
    assert "".join(parts) == normalize(text)
    assert all(part.strip() for part in parts)


@pytest.mark.parametrize("unit", [".", ". ", ") ", "a.", "[1", "。”a", '"', MARK, f"{MARK} "])
@pytest.mark.parametrize("first", ["a.", "a. ", "a。"])
def test_time_is_linear(first, unit):
    began = time.process_time()
    split_sentences(f"{first}{unit * 30_000}B", "zh")
    assert time.process_time() - began < 2


@pytest.mark.parametrize("language", ["en", "de", "ru", "xx"])
def test_the_abbreviations_are_moses(language):
    lines = [line.split() for line in NonbreakingPrefixes().words(language)]
    words = [word for word, *_ in lines if word.isalpha()]
    assert len(words) > 50
    assert [word for word in words if len(split_sentences(f"a {word}. 5", language)) > 1] == []


def test_sacremoses_is_not_imported():
    code = "import sys, mtkit.text.sentences as s; s.split_sentences('Dr. No', 'en')\n"
    code += "print('sacremoses' in sys.modules)"
    assert finish(start(code, command=[sys.executable, "-c"])).out == "False\n"
