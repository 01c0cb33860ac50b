"""Which policy `auto` stood for, and how sure that is."""

from rematviz_engine.policy_choice import Choice, Witness


def policy_note(choice: Choice) -> str:
    """Nothing for a policy that the user named."""
    if not choice.is_auto:
        return ""
    name = choice.policy.name
    guess = choice.guess
    if choice.is_led_by_switches:
        return f"{name} stands in for {guess.plausible[0].name}, which cannot take these switches."
    if guess.witness is Witness.NONE:
        return f"With no compiler or log that shows a version, the policy is the newest, {name}."
    if guess.witness is Witness.LOG:
        return f"A log names no version. By its lines, {name} is assumed."
    if guess.is_certain:
        return "The policy is that of the compiler in use."
    return f"The version {guess.compiler} does not say which design of the stage it has, so {name} is assumed."
