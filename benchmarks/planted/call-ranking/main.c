/* Finds a player's place on an unsorted leaderboard after every game. Planted: every comparison
   is a call through a function pointer. */
#include <stdio.h>

#include "rank.h"

enum { PLAYERS = 2500, GAMES = 110000 };

static struct entry table[PLAYERS];

int main(void)
{
    for (int i = 0; i < PLAYERS; i++)
        table[i] = (struct entry){i * 7919 % 3001, i};

    size_t checksum = 0;
    for (int game = 0; game < GAMES; game++) {
        struct entry *winner = &table[game * 613 % PLAYERS];
        winner->score += game % 23;
        checksum += rank(table, PLAYERS, winner, by_score);
    }
    printf("%zu\n", checksum);
    return 0;
}
