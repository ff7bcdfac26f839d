"""How well stand-ins and a glossary's terms fit into their sentences, from English into German.

The sentences are generated, from templates and words that a model wrote. Settings were chosen on
the even-numbered terms and sentences, and the odd-numbered ones are reported.
"""

import argparse
import logging
import re

from measure import machine

from mtkit import Translator

# An English noun, and a German term that is not the usual one: its article, singular and plural.
NOUNS = """
permission die Berechtigung Berechtigungen; order der Auftrag Aufträge; user der Anwender Anwender
folder das Verzeichnis Verzeichnisse; customer der Klient Klienten; error die Störung Störungen
picture die Grafik Grafiken; message der Hinweis Hinweise; report das Protokoll Protokolle
device der Apparat Apparate; file das Dokument Dokumente; task der Vorgang Vorgänge
rule die Richtlinie Richtlinien; account das Profil Profile; form der Vordruck Vordrucke
page das Blatt Blätter; company die Firma Firmen; server der Rechner Rechner
button die Schaltfläche Schaltflächen; offer der Vorschlag Vorschläge
entry der Datensatz Datensätze
license die Freigabe Freigaben; car das Fahrzeug Fahrzeuge; bill der Beleg Belege
password das Kennwort Kennwörter; comment die Anmerkung Anmerkungen; group das Team Teams
address die Anschrift Anschriften; request der Antrag Anträge; setting der Parameter Parameter
table die Übersicht Übersichten; product die Ware Waren; version der Stand Stände
event das Vorkommnis Vorkommnisse; tool das Hilfsmittel Hilfsmittel; category die Rubrik Rubriken
topic das Gebiet Gebiete; link die Verknüpfung Verknüpfungen; contract das Abkommen Abkommen
result der Befund Befunde; manual der Leitfaden Leitfäden; room der Saal Säle
subscription das Abo Abos; office das Amt Ämter; ticket der Fahrschein Fahrscheine
question das Anliegen Anliegen; feature das Merkmal Merkmale; sample das Exemplar Exemplare
standard der Maßstab Maßstäbe; project das Vorhaben Vorhaben; disk das Laufwerk Laufwerke
wallet das Konto Konten; shop die Filiale Filialen; letter das Zeichen Zeichen
phone das Handy Handys; chart das Schaubild Schaubilder; warning der Alarm Alarme
plan der Tarif Tarife; copy das Duplikat Duplikate; item die Position Positionen
"""
PLURAL_TEMPLATES = [
    "You cannot change these {}.",
    "All {} were deleted yesterday.",
    "We found a problem with two {} in the list.",
    "Manage {}",
]
# Each with its right German words for der, die and das.
SINGULAR_TEMPLATES = {
    "The {} was not found.": ("der {}", "die {}", "das {}"),
    "Please choose a new {}.": ("einen neuen {}", "eine neue {}", "ein neues {}"),
}
# For each kind of placeable: an example, and sentences with a place for it.
SENTENCES = {
    "https://example.com/join": """
        Please sign up at {} before Friday. | Register at {} to get your ticket.
        The form is available at {}. | You can reach us at {} on weekdays.
        For details, see {}. | Download the file from {} and open it.
        Visit {} for more information. | The talk is streamed at {} on Monday.
        The server is running at {} now. | Log in at {} with your password.
        The results will be published at {} tomorrow. | Tickets are sold at {} until Monday.
        Apply at {} by the end of May. | Voting opens at {} next week.
        Book a room at {} before you travel. | Join us at {} this evening.
        The meeting takes place at {} after lunch. | Order at {} and save money.
        Check in at {} before your flight. | The survey starts at {} on Sunday.""",
    "%(user)s": """
        Created by {} | To be created by {} | {} has invited you to a meeting.
        Are you sure you want to delete {}? | Welcome back, {}! | Could not open {}.
        Reply to {} | {} is not a valid name. | Shared with {} yesterday | Last seen in {}
        Waiting for {} to finish | Assigned to {} | Change {} | To be reviewed by {}
        Look at {} first. | The letter arrived at {} today. | Sent by {} | Approved by {}
        You are logged in as {}. | The file was saved at {}.""",
    "%(count)d": """
        You have {} new messages. | {} files were deleted. | Please try again in {} seconds.
        Page {} is missing. | The limit is at {} today. | It may have at most {} characters.
        Found {} results | The list stops at {}. | Showing {} items | Error in line {}
        The counter stands at {}. | Only {} seats are left. | Start at {} and count down.
        Add {} more photos. | It grew by {} last year. | The queue is at {} now.""",
}


def stand_ins(translator: Translator, half: int, verbose: bool) -> None:
    """A translation is wrong if it reads the placeable as a time, or has lost half its words."""
    for example, text in SENTENCES.items():
        sources = [x.strip().format(example) for x in re.split("[|\n]", text.strip())][half::2]
        outputs = translator.translate(sources)
        as_time = r"\bUhr\b" + (r"|\b(um|bis|im Jahre?) [h%]" if "count" not in example else "")
        wrong = [
            output
            for source, output in zip(sources, outputs, strict=True)
            if example not in output
            or re.search(as_time, output)
            or 2 * output.count(" ") < source.count(" ")
        ]
        print(f"{example}: {len(outputs) - len(wrong)} of {len(outputs)} right")
        if verbose:
            print(*wrong, sep="\n")


def english_plural(noun: str) -> str:
    return re.sub("(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("s") else "s")


def terms(translator: Translator, half: int, verbose: bool) -> None:
    nouns = [entry.split() for entry in re.split("[;\n]", NOUNS.strip())][half::2]
    cases: dict[str, dict[str, str]] = {"Plurals": {}, "Articles and adjectives": {}}
    for english, article, singular, plural in nouns:
        for template in PLURAL_TEMPLATES:
            dative = plural + "n" * (plural[-1] not in "ns")
            right = f"({plural}|(von|mit|bei|zwei) (den )?{dative})"
            cases["Plurals"][template.format(english_plural(english))] = right
        for template, forms in SINGULAR_TEMPLATES.items():
            right = forms[("der", "die", "das").index(article)].format(singular)
            cases["Articles and adjectives"][template.format(english)] = f"{right}(en)?"
    glossary = {english: singular for english, _, singular, _ in nouns}
    for label, patterns in cases.items():
        outputs = [best for best, *_ in translator.search(patterns, glossary=glossary)]
        wrong = [
            output.text
            for pattern, output in zip(patterns.values(), outputs, strict=True)
            if not re.search(rf"(?i){pattern}\b", output.text)
        ]
        warned = sum(any(str(x).startswith("term") for x in each.warnings) for each in outputs)
        print(f"{label}: {len(outputs) - len(wrong)} of {len(outputs)} right; {warned} warnings")
        if verbose:
            print(*wrong, sep="\n")


def main() -> None:
    parts = {part.__name__: part for part in (stand_ins, terms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--first-half", action="store_true", help="to choose settings on")
    parser.add_argument("--int8", action="store_true", help="as for translate")
    parser.add_argument("--verbose", action="store_true", help="print each wrong translation")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print(machine())
    translator = Translator.load(args.model, langs="en-de", int8=args.int8)
    for name in args.parts:
        parts[name](translator, int(not args.first_half), args.verbose)


if __name__ == "__main__":
    main()
