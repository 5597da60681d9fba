/* cuDNN's recurrent networks. PyTorch makes its weights views of one buffer, so the layout must be
 * the real one: every layer's matrices, then every layer's biases. A "layer" here is one direction
 * of one of the network's layers. Its matrices are one for each gate on the input, one for each
 * gate on the state, and the projection if there is one. */
#include "simulator/cudnn.h"
#include "simulator/notes.h"

enum { CELL_LSTM = 2, CELL_GRU = 3, TYPE_FLOAT = 0, TYPE_DOUBLE = 1, FOR_TRAINING = 1 };

typedef struct {
    int type;
    size_t item_size, gates, directions, layers, input, hidden, output;
} network;

typedef struct {
    size_t steps, batch;
} sequences;

WO_CUDNN_DESCRIPTOR(RNN, network)
WO_CUDNN_DESCRIPTOR(RNNData, sequences)

WO_API int cudnnSetRNNDescriptor_v8(network *net, int algorithm WO_UNUSED, int cell,
                                    int bias_mode WO_UNUSED, int bidirectional,
                                    int input_mode WO_UNUSED, int type, int precision WO_UNUSED,
                                    int math WO_UNUSED, int input, int hidden, int projection,
                                    int depth) {
    size_t directions = bidirectional ? 2 : 1;
    *net = (network){
        .type = type,
        .item_size = type == TYPE_DOUBLE  ? 8
                     : type == TYPE_FLOAT ? 4
                                          : 2,
        .gates = cell == CELL_LSTM  ? 4
                 : cell == CELL_GRU ? 3
                                    : 1,
        .directions = directions,
        .layers = (size_t)depth * directions,
        .input = (size_t)input,
        .hidden = (size_t)hidden,
        .output = (size_t)(projection ? projection : hidden),
    };
    return WO_SIM_OK;
}

WO_API int cudnnSetRNNDataDescriptor(sequences *data, int type WO_UNUSED, int layout WO_UNUSED,
                                     int steps, int batch) {
    *data = (sequences){(size_t)steps, (size_t)batch};
    return WO_SIM_OK;
}

static size_t input_width(const network *net, size_t layer) {
    return layer < net->directions ? net->input : net->output * net->directions;
}

/* In elements, as are the next. */
static size_t matrices_before(const network *net, size_t layer) {
    size_t total = 0, projection = net->output == net->hidden ? 0 : net->output * net->hidden;
    for (size_t i = 0; i < layer; i++)
        total += net->gates * net->hidden * (input_width(net, i) + net->output) + projection;
    return total;
}

static size_t bias_start(const network *net, size_t layer, size_t index) {
    return matrices_before(net, net->layers) + (layer * 2 * net->gates + index) * net->hidden;
}

static size_t matrix_start(const network *net, size_t layer, size_t index) {
    size_t on_input = index < net->gates ? index : net->gates;
    return matrices_before(net, layer) +
           net->hidden * (on_input * input_width(net, layer) + (index - on_input) * net->output);
}

WO_API int cudnnGetRNNWeightSpaceSize(void *handle WO_UNUSED, const network *net, size_t *size) {
    *size = bias_start(net, net->layers, 0) * net->item_size;
    return WO_SIM_OK;
}

static wo_cudnn_tensor shaped(const network *net, size_t rows, size_t columns) {
    return (wo_cudnn_tensor){
        net->type, 3, {1, (int)rows, (int)columns}, {(int)(rows * columns), (int)columns, 1}};
}

WO_API int cudnnGetRNNWeightParams(void *handle WO_UNUSED, const network *net, unsigned layer,
                                   size_t size WO_UNUSED, char *weights, unsigned index,
                                   wo_cudnn_tensor *matrix, void **matrix_address,
                                   wo_cudnn_tensor *bias, void **bias_address) {
    if (layer >= net->layers || index > 2 * net->gates) return WO_CUDNN_BAD_PARAMETER;
    bool is_projection = index == 2 * net->gates;
    size_t columns = index < net->gates ? input_width(net, layer) : net->output;
    if (matrix)
        *matrix = is_projection ? shaped(net, net->output, net->hidden)
                                : shaped(net, net->hidden, columns);
    if (matrix_address)
        *matrix_address = weights + matrix_start(net, layer, index) * net->item_size;
    if (bias) *bias = is_projection ? (wo_cudnn_tensor){0} : shaped(net, net->hidden, 1);
    if (bias_address)
        *bias_address =
            is_projection ? NULL : weights + bias_start(net, layer, index) * net->item_size;
    return WO_SIM_OK;
}

/* Taken as the gates of one layer to work in, and for the backward pass every layer's gates, state
 * and output. */
WO_API int cudnnGetRNNTempSpaceSizes(void *handle WO_UNUSED, const network *net, int mode,
                                     const sequences *data, size_t *workspace, size_t *reserve) {
    wo_sim_guessed("cuDNN's workspace and reserve for recurrent layers (estimated from the gates)");
    size_t states = data->steps * data->batch * net->hidden * net->item_size;
    if (workspace) *workspace = states * net->directions * net->gates;
    if (reserve) *reserve = mode == FOR_TRAINING ? states * net->layers * (net->gates + 2) : 0;
    return WO_SIM_OK;
}
