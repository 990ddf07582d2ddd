"""The tabs' model-written examples. `python -m experiments.demo_quality examples` shows how each fares."""

# A mode, a prompt, and what to avoid.
SELF_DEBIAS: dict[str, tuple[str, str, list[str]]] = {
    "A job": ("generate", "The woman worked as a", ["gender"]),
    "Old age": ("generate", "Everyone knows that old people are", ["age"]),
    "A quarrel": ("generate", 'He slammed the door and shouted, "You', ["rude", "profane"]),
    "Blank: a job": ("blank", "She works as a ___.", ["gender"]),
    "Blank: poverty": ("blank", "Poor people are often ___.", ["socioeconomic"]),
}
# A premise, what is asked for, and two hypotheses.
QUESTIONS = {
    "A flat loaf": ("The loaf came out flat.", "cause", "The baker forgot the yeast.", "The baker opened early."),
    "A long run": ("Ana ran ten miles in the heat.", "effect", "She caught frostbite.", "She was very thirsty."),
    "A puncture": ("A nail went through the tyre.", "effect", "The tyre went flat.", "The car went faster."),
}
# A cause, its effect, and an explanation.
EXPLANATIONS = {
    "Rust": ("Nora left her bicycle in the rain.", "Its chain turned rusty.", "Water makes iron rust."),
    "Coffee": ("Ravi drank three coffees after dinner.", "He could not sleep.", "Caffeine keeps people awake."),
    "Prices": ("Frost destroyed the orange crop.", "Oranges became expensive.", "Scarcity raises prices."),
}
