"""Container states, which hold other states: state sets, keyed states and windows."""
