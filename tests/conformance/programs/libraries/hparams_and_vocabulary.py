"""HParams and VocabularyProcessor."""
import tensorflow as tf
from record import emit, raises

hp = tf.contrib.training.HParams(rate=0.1, layers=2, name="a", sizes=[1, 2], on=True, extra=None)
emit("parsed", hp.parse("rate=1,layers=-3, name=b c,sizes=[4, 5,6],on=false").values())
emit("json", [hp.to_json(sort_keys=True), hp.parse_json('{"rate": 2, "extra": "x"}').values(), "rate" in hp, hp.get("no", 3)])
emit("indexed", tf.contrib.training.parse_values("a[1]=2,a[0]=3", {"a": int}))
for text in ["layers=1.5", "other=1", "rate=1,rate=2", "sizes=3", "rate=[1]", "on=maybe", "rate"]:
    with raises(text, ValueError):
        hp.parse(text)
for name, value in [("layers", 1.5), ("name", 3), ("on", 1), ("rate", True)]:
    with raises(name, ValueError):
        hp.set_hparam(name, value)
documents = ["the cat's HTMLPage, the-end", "a cat's a the b b", "c the"]
for least in (0, 1):
    processor = tf.contrib.learn.preprocessing.VocabularyProcessor(5, least)
    ids = list(processor.fit_transform(documents))
    processor.save("vocabulary")
    again = tf.contrib.learn.preprocessing.VocabularyProcessor.restore("vocabulary")
    emit("vocabulary", [ids, list(again.reverse(ids)), len(again.vocabulary_), list(again.transform(["b new"]))])
