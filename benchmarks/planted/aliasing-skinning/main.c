/* Moves each vertex of a mesh by the matrix of its bone. Planted: the output may overlap the mesh
   and the matrices, so the four coordinates are computed one by one, each from fresh loads. */
#include <stdio.h>

#include "skin.h"

enum { VERTICES = 600, BONES = 24, FRAMES = 90000 };

static struct vertex mesh[VERTICES];
static float bones[16 * BONES], posed[4 * VERTICES];

int main(void)
{
    for (int i = 0; i < 16 * BONES; i++)
        bones[i] = 0.125f * (i * 5 % 11);
    for (int i = 0; i < VERTICES; i++)
        mesh[i] = (struct vertex){{i % 10, i / 10 % 6, i / 60, 1}, i * 7 % BONES};

    double checksum = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        bones[16 * (frame % BONES) + 12] = 0.25f * (frame % 50);
        skin(posed, mesh, bones, VERTICES);
        checksum += posed[frame % (4 * VERTICES)];
    }
    printf("%.6g\n", checksum);
    return 0;
}
