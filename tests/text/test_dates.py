"""Dates and amounts that keep their meaning in other digits."""

import pytest
from babel.dates import format_date
from hypothesis import given
from hypothesis import strategies as st

from mtkit.text.numbers import changed_numbers, respellings, without_number_words

LANGUAGES = st.sampled_from(["en", "de", "fr", "ru", "fi", "pl", "ja", "zh", "ko", "vi", "ar"])
DATES = st.dates().filter(lambda date: date.year > 999)


@given(DATES, LANGUAGES, LANGUAGES, st.sampled_from(["medium", "long"]))
def test_a_date_as_babel_writes_it_in_one_language_is_kept_in_another(date, source, target, form):
    old, new = format_date(date, form, source), format_date(date, "long", target)
    assert changed_numbers(old, new, (source, target)) == []


@given(DATES, st.sampled_from(["ja", "zh", "ko", "vi"]), st.sampled_from(["en", "de", "ru", "fi"]))
def test_another_month_is_noticed(date, source, target):
    date = date.replace(day=25)
    other = date.replace(month=date.month % 12 + 1)
    old, new = format_date(date, "long", source), format_date(other, "long", target)
    assert changed_numbers(old, new, (source, target)) == [str(date.month)]


@pytest.mark.parametrize(
    ("langs", "source", "translation", "changed"),
    [
        ("ja-en", "５月１８日", "May 18", []),
        ("ja-en", "5～6月", "from May to June", []),
        ("ja-en", "5月5日", "in May", ["5"]),
        ("ja-en", "5個", "in May", ["5"]),
        ("ja-ru", "5月", "в мае", []),
        ("ja-ru", "5月", "в марте", ["5"]),
        ("zh-en", "2021 年 12 月", "Dec. 2021", []),
        ("de-en", "am 3.10. um acht", "on October 3 at eight", []),
        ("en-de", "from 3-5 May", "ab 3. Mai", ["5"]),
        ("de-en", "2-5 Tabletten", "In May, 2-50 tablets", ["5"]),
        ("ja-en", "5月に来る", "The mayor may come in June", ["5"]),
        ("de-en", "am 3.10.2024", "on March 10, 2024", ["3.10.2024"]),
        ("de-en", "bis 05/2024", "until May 2024", []),
        ("en-de", "on 2024-05-06", "am 5. Juni 2024", ["06"]),
        ("en-de", "on 10/3/2024 or 25/12/2024", "am 3. Oktober oder 25. Dezember 2024", []),
        ("ja-en", "昭和30年代", "the 1950s", []),
        ("ja-en", "10年かかった", "it took 1000 years", ["10"]),
        ("ja-en", "5月2日（必着は5月10日）", "May 10", ["2"]),
        ("ja-en", "9月14日 (旧暦)（新暦10月18日）", "October 18", []),
        ("zh-en", "98年", "in 1998", []),
        ("ja-en", "１万２，３４５石と２．５万人", "12,345 koku and 25,000 people", []),
        ("ja-en", "３～５万５千円", "30,000 to 55,000 yen", []),
        ("ja-en", "0万円", "0 yen", []),
        ("en-de", "0 million", "0 Millionen", []),
        ("zh-en", "2万5元和1万50元", "25,000 yuan and 10,050 yuan", []),
        ("ko-en", "헌법 37조2항", "Article 37 paragraph 2", []),
        ("ko-en", "5만 2020년", "50,000 in 2020", []),
        ("ja-en", "1908年（明治41年）8月1日", "August 1, 1908", []),
        ("ja-en", "平成18年度", "fiscal 2006", []),
        ("ja-en", "平成18年度", "Heisei 18", []),
        ("ja-en", "明治8年", "the eighth year of Meiji", []),
        ("ja-en", "平成18年度", "fiscal 2007", ["平成18"]),
        ("en-ja", "in 1884 and 1868", "明治17年と明治元年", []),
        ("en-ja", "in 1884", "明治18年", ["1884"]),
        ("zh-en", "民國100年", "in 2011", []),
        ("th-en", "ปี 2567", "in 2024", []),
        ("en-th", "in 2024", "ปี 2566", ["2024"]),
        ("en-de", "room 2567", "Raum 2024", ["2567"]),
        ("ja-en", "弘化4年（1847年）", "1847", []),
        ("ja-en", "弘化4年（1847年）", "April 4, 1850", ["1847"]),
        ("ja-en", "1190年（文治6）", "1190", []),
        ("ja-en", "天正4-7年（1576-1579年）", "from 1576 to 1579", []),
        ("ja-en", "延宝3年に", "in 1675", []),
        ("ja-en", "1990年に懲役5年", "jailed in 1990", ["5"]),
        ("ja-en", "3年間", "since 1675", ["3"]),
        ("ja-en", "天正18年9月20日 (旧暦)（1590年10月21日）", "October 21, 1590", []),
        ("ja-en", "9月20日（10月21日）", "October 28", ["9", "20", "21"]),
        ("ja-en", "1万5000人と4億5千万円", "15,000 people and 450 million yen", []),
        ("ja-en", "1万5000人", "5,000 people", ["1万5000"]),
        ("ja-en", "5万石", "fifty thousand koku", []),
        ("ja-en", "5万石", "5 koku", ["5万"]),
        ("ja-en", "5～6万人", "50,000 to 60,000", []),
        ("zh-en", "33 亿美元", "$3.3bn", []),
        ("zh-en", "33 亿美元", "$33 billion", ["33 亿"]),
        ("zh-de", "2亿", "200 Mio.", []),
        ("zh-en", "5千米", "5 km", []),
        ("ko-en", "1만 5천 명", "15,000 people", []),
        ("ko-en", "제5조3항", "Article 5(3)", []),
        ("en-ja", "43,500 people", "4万3500人", []),
        ("en-zh", "2 million", "2万", ["2"]),
        ("en-zh", "5-6 million", "500万至600万", []),
        ("en-zh", "in 2013", "二〇一三年", []),
    ],
)
def test_dates_and_myriads_are_compared_by_value(langs, source, translation, changed):
    assert changed_numbers(source, translation, tuple(langs.split("-"))) == changed


def test_what_the_model_cannot_copy_is_written_the_targets_way():
    source = "平成18年5月に1万5千円"
    edits = [(source[start:end], new) for start, end, new in respellings(source, ("ja", "de"))]
    assert edits == [("平成18", "2006"), ("5", "Mai"), ("1万5千", "15.000")]
    assert list(respellings("5月", ("ja", "zh"))) == []


@pytest.mark.parametrize(
    ("language", "text", "has_words"),
    [
        ("ja", "弘化4年（1847年）", False),
        ("ja", "5万", False),
        ("en", "May 18th, 2 million", False),
        ("ja", "1847年に死去", True),
        ("en", "Chapter 5", True),
        ("en", "5kg", True),
    ],
)
def test_some_words_only_belong_to_a_number(language, text, has_words):
    assert any(map(str.isalpha, without_number_words(text, language))) == has_words
