def wait_for_htmx(page):
    """htmx takes over the links from a timer, which can fire after the load event. Timers fire in order."""
    page.evaluate("new Promise((resolve) => setTimeout(resolve))")
