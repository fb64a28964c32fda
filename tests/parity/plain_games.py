"""GEM's and TextArena's games: an environment for rollq, and a script that plays them in their
libraries' own loops, one episode at a time: python plain_games.py JSON"""

import json
import sys
import zlib


def load_environment(game, wrapper=None):
    if ":" not in game:
        import textarena

        return textarena.make(game)
    import gem
    from gem.wrappers.wrapper_factory import WRAPPER_FACTORY

    return WRAPPER_FACTORY[wrapper](gem.make(game)) if wrapper else gem.make(game)


def choose(moves, messages):
    """The scripted model. Any change in what it has seen changes the rest of the game."""
    seen = "\0".join(message["content"] for message in messages)
    return moves[zlib.crc32(seen.encode()) % len(moves)]


def user(text):
    return {"role": "user", "content": text}


def play_gem(env, seed, moves, turns, is_wrapped):
    observation, info = env.reset(seed=seed)
    prompts, messages, total = [], [], 0
    for _ in range(turns):
        if "suffix" in info and not is_wrapped:  # As its wrappers join them.
            observation = observation.removesuffix("\n") + "\n" + info["suffix"]
        messages = [*([] if is_wrapped else messages), user(observation)]
        prompts.append(messages)
        move = choose(moves, messages)
        messages = [*messages, {"role": "assistant", "content": move}]
        observation, reward, terminated, truncated, info = env.step(move)
        total += reward
        if terminated or truncated:
            break
    return prompts, total


def play_textarena(env, seed, moves, turns):
    env.reset(num_players=1, seed=seed)
    prompts = []
    for _ in range(turns):
        prompts.append([user(env.get_observation()[1])])
        done, _ = env.step(action=choose(moves, prompts[-1]))
        if done:
            return prompts, env.close()[0][0]
    return prompts, 0


def play(args, seed, moves, turns):
    env = load_environment(**args)
    if ":" in args["game"]:
        return play_gem(env, seed, moves, turns, "wrapper" in args)
    return play_textarena(env, seed, moves, turns)


if __name__ == "__main__":
    args, seeds, moves, turns = json.loads(sys.argv[1])
    print(json.dumps([play(args, seed, moves, turns) for seed in seeds]))
