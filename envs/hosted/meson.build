envs_sources += files('code.c', 'episode.c', 'host.c', 'hosted.c')
